#include "place.hpp"

#include "cuda/device.hpp"
#include "dlpack.hpp"
#include "gil.hpp"
#include "keywords.hpp"

namespace ogive::python {
namespace {

PyTypeObject* quantized_type = nullptr;

}  // namespace

void synchronize(std::uintptr_t stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python holds a stream as a number
  void* const handle = reinterpret_cast<void*>(stream);
  const char* const problem = without_gil([=] { return cuda::synchronize(handle); });
  if (problem != nullptr) raise(PyExc_RuntimeError, "CUDA: %s", problem);
}

void set_quantized_type(nb::handle type) {
  quantized_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
}

bool is_quantized(nb::handle value) { return PyObject_TypeCheck(value.ptr(), quantized_type) != 0; }

void Place::direct(ogive_options& options) const {
  const nb::object stream = library_.is_none() ? nb::none() : nb::getattr(library_, "stream");
  if (stream.is_none()) {
    options.executor = ogive_thread_pool();
  } else {
    options.device = OGIVE_DEVICE_CUDA;
    options.stream = PyLong_AsVoidPtr(nb::int_(stream).ptr());
  }
}

nb::object Place::exported(nb::handle value, const char* name) const {
  return library_.is_none() ? nb::none() : library_.attr("export")(value, name);
}

Buffer Place::values(nb::handle value, const char* name, bool quantized) const {
  const nb::object capsule = exported(value, name);
  if (capsule.is_none()) return numpy_input(value, name, quantized);
  Buffer buffer = dlpack_input(value, capsule, name);
  if (is_integer(buffer.dtype) && !quantized) {
    raise(PyExc_TypeError, "%s holds integers: convert it to floats, or wrap it in ogive.Quantized",
          name);
  }
  return buffer;
}

Buffer Place::input(nb::handle value, const char* name) const {
  if (!is_quantized(value)) return values(value, name, false);
  Buffer buffer = values(value.attr("values"), name, true);
  if (!is_scaled(buffer.dtype)) {
    raise(PyExc_TypeError, "%s is Quantized, so it must hold an 8-bit type, not %s", name,
          name_of(buffer.dtype));
  }
  buffer.scale = scale_from(value.attr("scale"), "Quantized.scale");
  buffer.zero_point = int32_from(value.attr("zero_point"), "Quantized.zero_point");
  return buffer;
}

Buffer Place::output(nb::handle value, const char* name) const {
  const nb::object capsule = exported(value, name);
  return capsule.is_none() ? numpy_output(value, name) : dlpack_output(value, capsule, name);
}

Buffer Place::empty(Shape shape, ogive_dtype dtype, const char* name, const Buffer& like) const {
  if (library_.is_none()) return numpy_empty(shape, dtype, name, &like);
  nb::list extents;
  for (const std::int64_t extent : shape) extents.append(extent);
  return output(library_.attr("empty")(nb::tuple(extents), name_of(dtype), like.owner), name);
}

void Place::written(const Buffer& buffer) const {
  finish_output(buffer);
  if (!library_.is_none()) library_.attr("written")(buffer.owner);
}

nb::object Place::result(const Buffer& buffer) const {
  return library_.is_none() ? numpy_result(buffer) : buffer.owner;
}

}  // namespace ogive::python
