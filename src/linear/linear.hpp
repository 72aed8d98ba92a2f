// The linear operator, y = act(x @ weight + bias), and the steps that the block shares with it.
#pragma once

#include "linear/schedule.hpp"

namespace ogive::cpu::linear {

// A call after validation.
struct Problem {
  Formula formula;  // from kX to kY
  Rows x, y;
  Layer layer;
};

// The floats of workspace that one batch needs.
std::int64_t batch_floats(const Layer& layer, std::int64_t tokens);

void run(const Processor& processor, const Problem& problem, std::span<std::byte> workspace,
         const ogive_executor* executor);

// A layer, with the kernel that was chosen for it.
class Product {
 public:
  Product(const Processor& processor, const Layer& layer, std::int64_t tokens, bool all_bfloat16);

  [[nodiscard]] const Packing& packing() const { return *kernel_.packing; }

  // Outputs are shared among threads in multiples of this.
  [[nodiscard]] std::int64_t output_unit() const { return round_up(kernel_.nr, kLine); }

  // Packs a thread's part of a batch of x.
  void pack(const Rows& x, const Batch& batch, Part part, const Packed& tokens) const;

  // Packs `count` sums of the layer before, which are this one's inputs from `first_input` on.
  void repack(const Packed& sums, std::int64_t count, std::int64_t first_input,
              const Packed& tokens) const {
    packing().repack(sums, count, layer_.weight, first_input, tokens);
  }

  // sums += tokens @ slice. A slice that begins at the first input starts the sums at the bias.
  void multiply(const Packed& tokens, const Slice& slice, const Packed& sums) const;

 private:
  const Layer& layer_;
  const Kernel& kernel_;
};

// The formula as it is applied to sums. A subnormal activation would stall each float product that
// reads it, on Intel by a hundred cycles. But only some processors flush, and int8 results must be
// the same on all.
Formula epilogue(Formula formula, const WeightFormat& format);

}  // namespace ogive::cpu::linear
