// Python's arrays as operands.
#pragma once

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "common.hpp"

namespace ogive::python {

using Shape = std::span<const std::int64_t>;

// Only the first `rank` axes are ever touched: clearing or copying all would show in small calls.
// NOLINTBEGIN(cppcoreguidelines-pro-type-member-init,modernize-use-equals-default)
struct Axes {
  Axes() {}
  Axes(const Axes& other) noexcept { *this = other; }
  Axes& operator=(const Axes& other) noexcept {
    if (this == &other) return *this;
    rank = other.rank;
    std::copy_n(other.extents.begin(), rank, extents.begin());
    std::copy_n(other.strides.begin(), rank, strides.begin());
    return *this;
  }

  [[nodiscard]] Shape shape() const { return {extents.data(), static_cast<std::size_t>(rank)}; }
  [[nodiscard]] std::int64_t cols() const { return rank == 0 ? 1 : extents[rank - 1]; }

  int rank = 0;
  std::array<std::int64_t, kMaxRank> extents;
  std::array<std::int64_t, kMaxRank> strides;  // in bytes
};

// An array's place in memory, and the object that keeps it there. The axes are a copy, since
// another thread may reshape the original once the GIL is released.
struct Buffer : Axes {
  Buffer() {}  // no array
  Buffer(const char* name, nb::handle owner) : name(name), owner(nb::borrow(owner)) {}
  // NOLINTEND(cppcoreguidelines-pro-type-member-init,modernize-use-equals-default)

  const char* name = nullptr;
  nb::object owner;
  nb::object capsule;  // holds a DLPack export open
  std::byte* data = nullptr;
  ogive_dtype dtype = OGIVE_FLOAT32;
  nb::dlpack::device device = {nb::device::cpu::value, 0};
  std::int32_t zero_point = 0;
  float scale = 1;
  bool temporary = false;  // a converted copy of an input, which nobody else can see
  bool swapped = false;    // an output in the other byte order: see finish_output

  explicit operator bool() const { return owner.is_valid(); }
  [[nodiscard]] Array array() const {
    return {name, data, rank, extents.data(), strides.data(), 1, dtype, zero_point, scale};
  }
};

// NumPy (numpy.cpp).

void import_numpy();

// Anything that a ufunc takes. Integers and booleans become floats by NumPy's rule, unless the
// values are `quantized`, and the other byte order becomes this one. Nothing else is copied.
Buffer numpy_input(nb::handle value, const char* name, bool quantized = false);

// A writable array of the caller's. Call finish_output once it has been written.
Buffer numpy_output(nb::handle value, const char* name);
void finish_output(const Buffer& output);

// A new array. If `like` has the same shape, the axes lie in its order, and otherwise in C's.
Buffer numpy_empty(Shape shape, ogive_dtype dtype, const char* name, const Buffer* like = nullptr);

// The array itself, or NumPy's scalar if it has no axes.
nb::object numpy_result(const Buffer& result);

// Whether the value is a Python or NumPy number, or a NumPy array with no axes.
bool is_scalar(nb::handle value);
bool is_complex(nb::handle value);

// The element type for a name, a NumPy type or a PyTorch one.
ogive_dtype dtype_from(nb::handle value);
nb::object numpy_dtype(ogive_dtype dtype);

// DLPack (arrays.cpp).

std::optional<ogive_dtype> dlpack_dtype(nb::dlpack::dtype type);

// The memory that `tensor` describes, which `owner` keeps alive. Every array that is not NumPy's
// comes in through here.
Buffer described_buffer(nb::handle owner, const nb::dlpack::dltensor& tensor, const char* name);

}  // namespace ogive::python
