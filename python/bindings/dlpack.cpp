#include "dlpack.hpp"

#include <nanobind/ndarray.h>

namespace ogive::python {
namespace {

// DLManagedTensorVersioned. The older DLManagedTensor starts with its tensor.
struct Versioned {
  std::uint32_t major, minor;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  nb::dlpack::dltensor tensor;
};

constexpr std::uint64_t kReadOnly = 1;
constexpr std::uint64_t kCopied = 2;

template <class T>
const T* contents(nb::handle capsule, const char* kind) {
  if (PyCapsule_IsValid(capsule.ptr(), kind) == 0) return nullptr;
  return static_cast<const T*>(PyCapsule_GetPointer(capsule.ptr(), kind));
}

Buffer open(nb::handle owner, nb::handle capsule, const char* name, bool writes) {
  const auto* tensor = contents<nb::dlpack::dltensor>(capsule, "dltensor");
  if (const auto* versioned = contents<Versioned>(capsule, "dltensor_versioned")) {
    if (versioned->major != 1) {
      raise(PyExc_TypeError, "%s exported DLPack %u, but Ogive reads DLPack 1", name,
            versioned->major);
    }
    if (writes && (versioned->flags & kReadOnly) != 0) {
      raise(PyExc_ValueError, "%s is read-only", name);
    }
    if (writes && (versioned->flags & kCopied) != 0) {
      raise(PyExc_ValueError, "%s was exported as a copy, so a result would not reach it", name);
    }
    tensor = &versioned->tensor;
  }
  if (tensor == nullptr) raise(PyExc_TypeError, "%s did not export a DLPack tensor", name);
  Buffer buffer = described_buffer(owner, *tensor, name);
  buffer.capsule = nb::borrow(capsule);
  return buffer;
}

}  // namespace

Buffer dlpack_input(nb::handle owner, nb::handle capsule, const char* name) {
  return open(owner, capsule, name, false);
}

Buffer dlpack_output(nb::handle owner, nb::handle capsule, const char* name) {
  return open(owner, capsule, name, true);
}

}  // namespace ogive::python
