#include "common.hpp"

#include <cstring>
#include <limits>

#include "arrays.hpp"

namespace ogive::python {
namespace {

// Below this many elements, taking the GIL back can cost far more than the call.
constexpr std::uint64_t kTinyCall = 512;

bool is_tiny(const Call& call) {
  const Array* x = call.operand[kX];
  if (x == nullptr || call.options.device != OGIVE_DEVICE_CPU) return false;
  std::uint64_t count = 1;
  for (int axis = 0; axis < x->rank; ++axis) count *= static_cast<std::uint64_t>(x->shape[axis]);
  return count != 0 && count <= kTinyCall;
}

template <class Integer>
Integer integer_from(nb::handle value, const char* name) {
  if (PyIndex_Check(value.ptr()) == 0) {
    raise(PyExc_TypeError, "%s must be an integer, not %R", name, value.ptr());
  }
  Integer result = 0;
  if (!nb::try_cast(nb::int_(value), result)) {
    raise(PyExc_ValueError, "%s must be from %lld to %llu, not %R", name,
          static_cast<long long>(std::numeric_limits<Integer>::min()),
          static_cast<unsigned long long>(std::numeric_limits<Integer>::max()), value.ptr());
  }
  return result;
}

bool takes(ogive_activation activation, const char* keyword) {
  const char* name = parameter_of(activation).name;
  return name != nullptr && std::strcmp(name, keyword) == 0;
}

}  // namespace

void check(ogive_status status) {
  if (status == OGIVE_OK) return;
  raise(status == OGIVE_DEVICE_ERROR ? PyExc_RuntimeError : PyExc_ValueError, "%s",
        ogive_last_error());
}

void run_checked(const Call& call) {
  check(is_tiny(call) ? run(call) : without_gil([&] { return run(call); }));
}

// The result ends in a null character and holds no other.
std::string_view text_from(nb::handle value, const char* name) {
  if (!nb::isinstance<nb::str>(value)) {
    raise(PyExc_TypeError, "%s must be a string, not %s", name, Py_TYPE(value.ptr())->tp_name);
  }
  Py_ssize_t size = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (characters == nullptr) throw nb::python_error();
  const std::string_view text = characters;
  if (static_cast<Py_ssize_t>(text.size()) != size) {
    raise(PyExc_ValueError, "%s holds a null character: %R", name, value.ptr());
  }
  return text;
}

double number_from(nb::handle value, const char* name) {
  if (PyFloat_CheckExact(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  double result = 0;
  if (is_complex(value) || !nb::try_cast(value, result)) {
    raise(PyExc_TypeError, "%s must be a real number, not %.80R", name, value.ptr());
  }
  return result;
}

bool flag_from(nb::handle value, const char* name) {
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  // NumPy's booleans, 0 and 1 pass. A string or an array is a mistake, however true it is.
  double number = 0;
  if (PySequence_Check(value.ptr()) != 0 || !nb::try_cast(value, number) ||
      (number != 0 && number != 1)) {
    raise(PyExc_TypeError, "%s must be True or False, not %.80R", name, value.ptr());
  }
  return number != 0;
}

std::int32_t int32_from(nb::handle value, const char* name) {
  return integer_from<std::int32_t>(value, name);
}

std::uint64_t uint64_from(nb::handle value, const char* name) {
  return integer_from<std::uint64_t>(value, name);
}

ogive_activation activation_from(nb::handle name) {
  ogive_activation activation = 0;
  check(ogive_activation_from_name(text_from(name, "activation").data(), &activation));
  return activation;
}

ogive_layout layout_from(nb::handle name) {
  const std::string_view text = text_from(name, "layout");
  if (text == "gate_first") return OGIVE_GATE_FIRST;
  if (text == "gate_second") return OGIVE_GATE_SECOND;
  if (text == "interleaved") return OGIVE_INTERLEAVED;
  raise(PyExc_ValueError, "layout must be 'gate_first', 'gate_second' or 'interleaved', not %R",
        name.ptr());
}

bool set_parameter(ogive_activation activation, const char* keyword, nb::handle value,
                   ogive_options& options) {
  if (takes(activation, keyword)) {
    options.parameter = number_from(value, keyword);
    options.has_parameter = 1;
    return true;
  }
  for (ogive_activation other = 0; other < OGIVE_ACTIVATION_COUNT; ++other) {
    if (takes(other, keyword)) {
      raise(PyExc_ValueError, "%s takes no %s, which is a parameter of %s",
            ogive_activation_name(activation), keyword, ogive_activation_name(other));
    }
  }
  return false;
}

}  // namespace ogive::python
