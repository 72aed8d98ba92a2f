// The dense and vector kernels for bfloat16.
#include "cuda/kernel.hpp"

namespace ogive::cuda {

template Entry entry_in<Part::kBFloat16>(const Job&, const Launch&);

}  // namespace ogive::cuda
