// The dense and vector kernels for float32.
#include "cuda/kernel.hpp"

namespace ogive::cuda {

template Entry entry_in<Part::kFloat32>(const Job&, const Launch&);

}  // namespace ogive::cuda
