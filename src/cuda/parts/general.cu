// The general kernels that compute in float32.
#include "cuda/kernel.hpp"

namespace ogive::cuda {

template Entry entry_in<Part::kGeneral>(const Job&, const Launch&);

}  // namespace ogive::cuda
