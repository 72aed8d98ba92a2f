// What the module borrows from PyTorch at run time, through C interfaces that PyTorch keeps stable.
// Nothing is compiled against it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "arrays.hpp"
#include "common.hpp"
#include "fields.hpp"

namespace ogive::python {

class Host {
 public:
  // `gpu_passes` says whether the kernels may run on the CUDA device of a given index.
  Host(nb::handle torch, nb::handle gpu_passes);

  // The tensor, if its values simply lie in memory that the kernels can reach, and otherwise no
  // buffer. Subclasses, wrappers, and sparse, nested and meta tensors do not qualify.
  [[nodiscard]] Buffer plain(nb::handle tensor, const char* name) const;

  // The same for a float tensor on the CPU whose use autograd need not record.
  [[nodiscard]] Buffer untracked(nb::handle tensor, const char* name) const;

  // Any tensor that has memory. It must hold floats, and be on the device of `beside` if given.
  [[nodiscard]] Buffer floats(nb::handle tensor, const char* name,
                              const Buffer* beside = nullptr) const;
  [[nodiscard]] Buffer read(nb::handle tensor, const char* name,
                            const Buffer* beside = nullptr) const;

  [[nodiscard]] nb::object empty_like(nb::handle tensor) const { return empty_like_(tensor); }
  [[nodiscard]] nb::object empty_rows(const Buffer& like, std::int64_t cols) const;
  [[nodiscard]] bool autocasts() const { return autocast_enabled_(cpu_).is(Py_True); }

  // Puts a call on x's device, with PyTorch's threads or its current stream.
  void lend(const Buffer& x, ogive_options& options) const;

  // Shows in torch.profiler for as long as it lives.
  class Event {
   public:
    Event(const Host& host, const char* name);
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;
    ~Event();

   private:
    const Host& host_;
    void* record_ = nullptr;
  };

 private:
  [[nodiscard]] bool has_kernels(nb::dlpack::device device) const;

  // DLPack 1's C exchange table, of which two entries are used.
  struct Exchange {
    std::uint32_t major, minor;
    const void* previous;
    std::array<void (*)(), 3> owning_conversions;
    int (*describe)(void* object, nb::dlpack::dltensor* tensor);
    int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
  };

  // Never released: PyTorch is never unloaded.
  nb::handle tensor_type_, parameter_type_, is_negated_, requires_grad_, grad_enabled_;
  nb::handle autocast_enabled_, cpu_, empty_like_, new_empty_, gpu_passes_;
  const Exchange* exchange_;
  ogive_executor executor_;
  std::int32_t (*start_event_)(const char* name, void* keywords, const void* inputs,
                               std::uint64_t input_count, void** record);
  std::int32_t (*end_event_)(void* record);
};

// ogive.torch._form.Form, as the library takes it.
struct TensorForm {
  explicit TensorForm(const nb::tuple& tuple);

  ogive_activation activation = 0;
  ogive_layout layout = 0;  // 0 unless the gate and up are packed
  ogive_options options = {};
};

constexpr bool is_float(ogive_dtype dtype) {
  return dtype == OGIVE_FLOAT32 || dtype == OGIVE_BFLOAT16 || dtype == OGIVE_FLOAT16 ||
         dtype == OGIVE_FLOAT64;
}

inline bool on_cpu(const Buffer& buffer) {
  return buffer.device.device_type == nb::device::cpu::value;
}

// Adds the matrix products (tensors_products.cpp).
void bind_products(nb::class_<Host>& tensors);

}  // namespace ogive::python
