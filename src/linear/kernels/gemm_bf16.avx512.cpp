// bfloat16 weights and many bfloat16 tokens, multiplied two inputs at a time.
#include "linear/features.hpp"
#include "linear/kernels/bf16_dot.hpp"
#include "linear/kernels/gemm_in_out.hpp"
#include "linear/kernels/gemm_out_in.hpp"
#include "linear/kernels/list.hpp"

namespace ogive::avx512 {
namespace {

// Rounds the sums to bfloat16. An odd one out is paired with zero.
void repack(const Packed& sums, std::int64_t count, const linear::Weight& /*weight*/,
            std::int64_t /*first_input*/, const Packed& tokens) {
  const Panels from(sums);
  const Panels<Bf16Dot::kKr> to(tokens);
  for (int panel = 0; panel < from.count(); ++panel) {
    const std::int64_t width = from.width(panel);
    const float* first = from.at(panel, 0);
    float* pairs = to.at(panel, 0);
    for (std::int64_t i = 0; i < count; i += 2, first += 2 * width, pairs += width) {
      for (std::int64_t lane = 0; lane < width; lane += Floats::kCount) {
        Bf16Dot::join([&](int k) OGIVE_LAMBDA {
          std::byte codes[Floats::kCount * BFloat16::kSize];
          BFloat16::store(codes, i + k < count ? Floats::load(first + k * width + lane) : 0);
          return BFloat16::load(codes);
        }).store(pairs + lane);
      }
    }
  }
}

constexpr linear::Packing kPacking = {pack_panels<Bf16Dot>, repack, fill_panels, activate_panels,
                                      store_panels};

template <bool kColumnMajor>
bool takes(const linear::Request& request) {
  return request.all_bfloat16 && takes_many_floats<kColumnMajor>(request);
}

void multiply_in_out(const Packed& tokens, const linear::Weight& weight, const linear::Slice& slice,
                     const Packed& sums) {
  in_out::multiply_blocks<Bf16Dot::kKr>(tokens, slice.of(weight), sums,
                                        in_out::multiply_packed<Bf16Dot, BFloat16>);
}

}  // namespace

constinit const linear::Kernel gemm_bf16_out_in = {linear::has_avx512_bf16,
                                                   takes<true>,
                                                   out_in::kMr,
                                                   out_in::kNr,
                                                   &kPacking,
                                                   out_in::multiply<Bf16Dot>,
                                                   linear::has_fast_avx512_bf16};
constinit const linear::Kernel gemm_bf16_in_out = {
    linear::has_avx512_bf16,     takes<false>, in_out::kMr, in_out::kNr, &kPacking, multiply_in_out,
    linear::has_fast_avx512_bf16};

}  // namespace ogive::avx512
