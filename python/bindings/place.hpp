// Where the arrays of a call live: in NumPy, or in another library, through DLPack.
#pragma once

#include "arrays.hpp"

namespace ogive::python {

class Place {
 public:
  // `library` is an ogive._dlpack.Library, or None for NumPy.
  explicit Place(nb::handle library) : library_(library) {}

  // Sets the device, and the stream or the threads.
  void direct(ogive_options& options) const;

  // An array, or an ogive.Quantized that holds one.
  [[nodiscard]] Buffer input(nb::handle value, const char* name) const;
  [[nodiscard]] Buffer output(nb::handle value, const char* name) const;
  [[nodiscard]] Buffer empty(Shape shape, ogive_dtype dtype, const char* name,
                             const Buffer& like) const;

  // Call this once the call has filled an array that `output` took.
  void written(const Buffer& buffer) const;

  // What to return for a result that `empty` made.
  [[nodiscard]] nb::object result(const Buffer& buffer) const;

 private:
  [[nodiscard]] Buffer values(nb::handle value, const char* name, bool quantized) const;

  // A DLPack capsule, or None if the value is for NumPy to read.
  [[nodiscard]] nb::object exported(nb::handle value, const char* name) const;

  nb::handle library_;
};

// Waits for the work on a CUDA stream of the current device.
void synchronize(std::uintptr_t stream);

// Tells the module which class is ogive.Quantized.
void set_quantized_type(nb::handle type);
bool is_quantized(nb::handle value);

constexpr bool is_integer(ogive_dtype dtype) { return dtype == OGIVE_INT8 || dtype == OGIVE_UINT8; }

}  // namespace ogive::python
