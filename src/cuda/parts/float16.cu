// The dense and vector kernels for float16.
#include "cuda/kernel.hpp"

namespace ogive::cuda {

template Entry entry_in<Part::kFloat16>(const Job&, const Launch&);

}  // namespace ogive::cuda
