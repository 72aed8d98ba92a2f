// The module ogive._core. Its types are in python/ogive/_core.pyi.
#include "arrays.hpp"
#include "common.hpp"
#include "linear.hpp"
#include "place.hpp"

namespace ogive::python {
namespace {

// Each activation's name, with its parameter's name and default, or None.
nb::dict activations() {
  nb::dict table;
  for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
    const ParameterSpec parameter = parameter_of(activation);
    table[ogive_activation_name(activation)] =
        parameter.name == nullptr ? nb::none()
                                  : nb::object(nb::make_tuple(parameter.name, parameter.fallback));
  }
  return table;
}

const char* isa() {
  check(ogive_check_device(OGIVE_DEVICE_CPU));
  return ogive_isa();
}

void bind_library(nb::module_& module) {
  module.def("activations", activations);
  module.def("numpy_dtype", [](nb::handle type) { return numpy_dtype(dtype_from(type)); });
  module.def("isa", isa);
  module.def("version", ogive_version);
  module.def("check_cuda", [] { check(ogive_check_device(OGIVE_DEVICE_CUDA)); });
  module.def("synchronize", synchronize);
  module.def("thread_pool", [] { return nb::capsule(ogive_thread_pool()); });
  module.def("get_num_threads", ogive_get_num_threads);
  module.def(
      "set_num_threads",
      [](nb::handle count) { check(ogive_set_num_threads(int32_from(count, "count"))); },
      nb::arg("count").none());
}

}  // namespace
}  // namespace ogive::python

NB_MODULE(_core, module) {
  ogive::python::import_numpy();
  ogive::python::bind_library(module);
  ogive::python::bind_elementwise(module);
  ogive::python::bind_tensors(module);
  ogive::python::bind_linear(module);
}
