// The memory behind a DLPack capsule that `owner` exported. The buffer keeps the capsule, whose
// destructor tells the library when the memory is free.
#pragma once

#include "arrays.hpp"

namespace ogive::python {

Buffer dlpack_input(nb::handle owner, nb::handle capsule, const char* name);
Buffer dlpack_output(nb::handle owner, nb::handle capsule, const char* name);

}  // namespace ogive::python
