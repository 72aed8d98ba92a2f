// y = gelu(scale * x * weight^T + bias) on fp8 operands, with the exact GELU as a CUTLASS epilogue.
// It needs CUTLASS 4's headers and a Hopper GPU:
//
//   nvcc -std=c++17 -arch=sm_90a --expt-relaxed-constexpr -DNDEBUG -c cutlass_fp8_gelu.cu
#include <cutlass/cutlass.h>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <ogive/inline.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

// This is all that Ogive adds. CUTLASS calls it on each thread's float32 sums.
template <class Sums>
struct ExactGelu {
  static constexpr bool kIsHeavy = true;

  CUTLASS_HOST_DEVICE Sums operator()(Sums sums) const {
    CUTLASS_PRAGMA_UNROLL
    for (int i = 0; i < Sums::kElements; ++i) sums[i] = ogive_geluf(sums[i]);
    return sums;
  }
};

using Fp8 = cutlass::float_e4m3_t;
using Bf16 = cutlass::bfloat16_t;
using Rows = cutlass::layout::RowMajor;
using Tile = cute::Shape<cute::_128, cute::_128, cute::_128>;
using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
    cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, Rows, 8, Bf16, Rows, 8,
    cutlass::epilogue::TmaWarpSpecializedCooperative,
    cutlass::epilogue::fusion::LinCombPerColBiasEltAct<ExactGelu, Bf16, float, Bf16>>::CollectiveOp;

using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Fp8, Rows, 16, Fp8,
    cutlass::layout::ColumnMajor, 16, float, Tile, Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;

using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>>;

// x is [tokens, inputs] and the weight is [outputs, inputs], both contiguous on the device.
// `inputs` is a multiple of 16 and `outputs` of 8. The scale is the product of the two operands'
// scales.
cutlass::Status linear_gelu(const Fp8* x, const Fp8* weight, const Bf16* bias, Bf16* y, float scale,
                            int tokens, int inputs, int outputs, cudaStream_t stream) {
  const auto rows_of = [](int64_t length) {
    return cute::make_stride(length, cute::_1{}, int64_t{0});
  };
  Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                            {tokens, outputs, inputs},
                            {x, rows_of(inputs), weight, rows_of(inputs)},
                            {{}, nullptr, rows_of(outputs), y, rows_of(outputs)}};
  arguments.epilogue.thread.alpha = scale;
  arguments.epilogue.thread.bias_ptr = bias;
  const cutlass::Status status = Gemm::can_implement(arguments);
  return status == cutlass::Status::kSuccess ? Gemm()(arguments, nullptr, stream) : status;
}
