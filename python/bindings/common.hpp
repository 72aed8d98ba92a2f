// What the parts of the module ogive._core share.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string_view>

#include "api/call.hpp"
#include "gil.hpp"

namespace ogive::python {

namespace nb = nanobind;

void bind_elementwise(nb::module_& module);
void bind_tensors(nb::module_& module);

// Raises `type` with a message in PyErr_Format's notation, in which %R is the repr of a PyObject*.
template <class... Arguments>
[[noreturn]] void raise(PyObject* type, const char* format, Arguments... arguments) {
  PyErr_Format(type, format, arguments...);
  throw nb::python_error();
}

// Takes a new reference from Python's C API, or raises the error that a null one stands for.
inline nb::object owned(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Raises ogive_last_error() unless the status is OGIVE_OK: a RuntimeError for a device's fault,
// and a ValueError for the caller's.
void check(ogive_status status);

// Runs a call and checks its status. Unless the call is tiny, other Python threads run meanwhile.
void run_checked(const Call& call);

// Conversions of arguments. Each raises an error that names the argument.
std::string_view text_from(nb::handle value, const char* name);
double number_from(nb::handle value, const char* name);
bool flag_from(nb::handle value, const char* name);
std::int32_t int32_from(nb::handle value, const char* name);
std::uint64_t uint64_from(nb::handle value, const char* name);
ogive_activation activation_from(nb::handle name);
ogive_layout layout_from(nb::handle name);

// If `keyword` names any activation's parameter, sets that in `options` and returns true. Raises if
// it is not the one that `activation` takes.
bool set_parameter(ogive_activation activation, const char* keyword, nb::handle value,
                   ogive_options& options);

}  // namespace ogive::python
