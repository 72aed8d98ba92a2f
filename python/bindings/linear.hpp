// The parts of ogive._core that concern matrix products.
#pragma once

#include "common.hpp"

namespace ogive::python {

void bind_linear(nb::module_& module);

}  // namespace ogive::python
