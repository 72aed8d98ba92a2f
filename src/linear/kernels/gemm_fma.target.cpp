// Float weights of any type and many tokens, multiplied in float32.
#include "linear/kernels/fma.hpp"
#include "linear/kernels/gemm_in_out.hpp"
#include "linear/kernels/gemm_out_in.hpp"
#include "linear/kernels/list.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

constexpr linear::Packing kPacking = {pack_panels<Fma>, nullptr, fill_panels, activate_panels,
                                      store_panels};

bool is_one_or_two_tiles(const Panels<>& sums) {
  return sums.count() == 1 && 2 * tile_outputs(kLine, sums.vectors(0)) >= kLine;
}

void multiply_in_out(const Packed& tokens, const linear::Weight& weight, const linear::Slice& slice,
                     const Packed& sums) {
  // Rows often lie a multiple of 4 KiB apart, and then push each other out of the caches before a
  // second panel of tokens comes to them.
  auto* multiply = in_out::multiply_unpacked<Fma>;
  if (weight.dtype != OGIVE_FLOAT32 || weight.col_stride != kLaneBytes ||
      !is_one_or_two_tiles(Panels(sums))) {
    with_float_format(weight.dtype, [&](auto format) OGIVE_LAMBDA {
      multiply = in_out::multiply_packed<Fma, decltype(format)>;
    });
  }
  in_out::multiply_blocks<Fma::kKr>(tokens, slice.of(weight), sums, multiply);
}

}  // namespace

constinit const linear::Kernel gemm_out_in = {
    nullptr, takes_many_floats<true>, out_in::kMr, out_in::kNr, &kPacking, out_in::multiply<Fma>};
constinit const linear::Kernel gemm_in_out = {
    nullptr, takes_many_floats<false>, in_out::kMr, in_out::kNr, &kPacking, multiply_in_out};

}  // namespace ogive::OGIVE_TARGET
