// Which body runs a launch.
#pragma once

#include "cuda/scales.hpp"
#include "cuda/sums.hpp"
#include "cuda/table.hpp"

namespace ogive::OGIVE_TARGET::grid {

template <class Machine, class Use>
auto with_backward_body(const cuda::Launch& launch, Use use) {
  return launch.walk == cuda::Walk::kSums ? use(Sums<Machine>{}) : use(Elements<Machine>{});
}

template <class Memory, class Storage, class A, class Use>
auto with_dense_body(const Formula& f, const cuda::Launch& launch, Use use) {
  using Forward = VectorMachine<Memory, Storage, cuda::kDenseForward, Inlined<A>>;
  using Gated = VectorMachine<Memory, Storage, cuda::kDenseGated, Inlined<A>>;
  using Backward = VectorMachine<Memory, Storage, cuda::kDenseBackward, Inlined<A>>;
  using WithValue = VectorMachine<Memory, Storage, cuda::kDenseBackwardWithValue, Inlined<A>>;
  using GatedBackward = VectorMachine<Memory, Storage, cuda::kDenseGatedBackward, Inlined<A>>;
  using GatedWithValue =
      VectorMachine<Memory, Storage, cuda::kDenseGatedBackwardWithValue, Inlined<A>>;
  if (!f.backward()) return f.has(kUp) ? use(Elements<Gated>{}) : use(Elements<Forward>{});
  if (f.has(kUp))
    return f.has(kY) ? use(Elements<GatedWithValue>{}) : use(Elements<GatedBackward>{});
  return f.has(kY) ? with_backward_body<WithValue>(launch, use)
                   : with_backward_body<Backward>(launch, use);
}

template <class Memory, class Storage, class Use>
auto with_vector_body(const Formula& f, const cuda::Launch& launch, Use use) {
  if (launch.path == cuda::Path::kDense) {
    switch (f.activation) {  // one of kInlined
      case OGIVE_GELU:
        return with_dense_body<Memory, Storage, Gelu<Floats>>(f, launch, use);
      case OGIVE_GELU_TANH:
        return with_dense_body<Memory, Storage, GeluTanh<Floats>>(f, launch, use);
      default:
        return with_dense_body<Memory, Storage, Silu<Floats>>(f, launch, use);
    }
  }
  if constexpr (Storage::kSize == 2) {
    using Rounding = VectorMachine<Memory, Storage, kValueShape, Exact<Storage>>;
    if (f.value == kLeaningValue) return use(Elements<Rounding>{});
  }
  using Forward = VectorMachine<Memory, Storage, cuda::kVectorForward, Switched>;
  using Backward = VectorMachine<Memory, Storage, cuda::kVectorBackward, Switched>;
  using GatedBackward = VectorMachine<Memory, Storage, kGatedBackwardShape, Switched>;
  if (!f.backward()) return f.has(kScales) ? use(Scales<Forward>{}) : use(Elements<Forward>{});
  return f.has(kUp) ? with_backward_body<GatedBackward>(launch, use)
                    : with_backward_body<Backward>(launch, use);
}

template <class Machine, class Use>
auto with_general_body(const cuda::Launch& launch, Use use) {
  if (launch.walk == cuda::Walk::kScales) return use(Scales<Machine>{});
  return with_backward_body<Machine>(launch, use);
}

// Returns use(body), for a launch in this part.
template <cuda::Part kPart, class Memory, class Use>
auto with_body(const Job& job, const cuda::Launch& launch, Use use) {
  if constexpr (kPart == cuda::Part::kFloat32) {
    return with_vector_body<Memory, Float32>(job.formula, launch, use);
  } else if constexpr (kPart == cuda::Part::kBFloat16) {
    return with_vector_body<Memory, BFloat16>(job.formula, launch, use);
  } else if constexpr (kPart == cuda::Part::kFloat16) {
    return with_vector_body<Memory, Float16>(job.formula, launch, use);
  } else if constexpr (kPart == cuda::Part::kGeneral) {
    return with_general_body<GeneralMachine<Memory, Floats>>(launch, use);
  } else if (launch.walk == cuda::Walk::kTable) {
    return is_scaled(job.operand[kX].dtype) ? use(Table<Memory, 1>{}) : use(Table<Memory, 2>{});
  } else if (job.formula.value == kPreciseValue) {
    return launch.path == cuda::Path::kGeneral
               ? use(Elements<GeneralMachine<Memory, Floats, Precise>>{})
               : use(Elements<VectorMachine<Memory, Float32, kValueShape, Precise>>{});
  } else {
    return with_general_body<GeneralMachine<Memory, Doubles>>(launch, use);
  }
}

}  // namespace ogive::OGIVE_TARGET::grid
