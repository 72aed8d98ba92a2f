#include "linear/linear.hpp"

namespace ogive::cpu::linear {
namespace {

// The buffers of a batch, in floats.
struct Footprint {
  Footprint(const Layer& layer, std::int64_t tokens) {
    const Blocking& blocking = layer.format().blocking;
    const std::int64_t room = batch_room(tokens);
    x = room * round_up(layer.inputs(), blocking.unit);
    sums = std::min(room * round_up(layer.outputs(), kLine), blocking.chunk_floats);
  }

  std::int64_t x, sums;
};

}  // namespace

Product::Product(const Processor& processor, const Layer& layer, std::int64_t tokens,
                 bool all_bfloat16)
    : layer_(layer),
      kernel_(select(processor,
                     {tokens, &layer.format(), all_bfloat16, layer.weight.column_major()})) {}

void Product::pack(const Rows& x, const Batch& batch, Part part, const Packed& tokens) const {
  const Range mine = share(x.cols, layer_.format().blocking.unit, part);
  if (mine.begin == mine.end) return;
  packing().pack(x.part(batch.first, batch.tokens, mine.begin, mine.end - mine.begin),
                 layer_.weight, mine.begin, tokens.from(mine.begin));
}

void Product::multiply(const Packed& tokens, const Slice& slice, const Packed& sums) const {
  if (slice.first_input == 0) {
    const Matrix& bias = layer_.bias;
    packing().fill(bias.part(0, bias.rows, slice.first_output, slice.outputs), slice.outputs, sums);
  }
  if (slice.inputs != 0) kernel_.multiply(tokens, layer_.weight, slice, sums);
}

Formula epilogue(Formula formula, const WeightFormat& format) {
  formula.flush = !format.quantized;
  formula.flush_tail = formula.flush_tail && !format.quantized;
  return formula;
}

std::int64_t batch_floats(const Layer& layer, std::int64_t tokens) {
  const Footprint footprint(layer, tokens);
  return footprint.x + footprint.sums;
}

void run(const Processor& processor, const Problem& problem, std::span<std::byte> workspace,
         const ogive_executor* executor) {
  const auto& [given_formula, x, y, layer] = problem;
  if (y.rows == 0 || y.cols == 0) return;
  const Blocking& blocking = layer.format().blocking;
  const Footprint footprint(layer, x.rows);
  const Schedule schedule(x.rows, footprint.x + footprint.sums, workspace, executor);
  const Product product(processor, layer, x.rows,
                        x.dtype == OGIVE_BFLOAT16 && layer.weight.dtype == OGIVE_BFLOAT16);
  const Formula formula = epilogue(given_formula, layer.format());
  const std::int64_t inputs = layer.inputs();
  const std::int64_t outputs = layer.outputs();
  // There is room for the sums of this many outputs, and each thread has a share of it.
  const std::int64_t room = footprint.sums / schedule.largest_batch() / kLine * kLine;

  const auto packed_x = [&](const Batch& batch) {
    return Packed{batch.buffers, batch.tokens, round_up(inputs, blocking.unit)};
  };
  const auto pack = [&](const Batch& batch, Part part) {
    product.pack(problem.x, batch, part, packed_x(batch));
  };
  const auto multiply = [&](const Batch& batch, Part part) {
    const Range own = share(room, kLine, part);
    const auto width =
        static_cast<int>(lesser(own.end - own.begin, blocking.tile_outputs(batch.tokens)));
    float* const tile = batch.buffers + footprint.x + own.begin * schedule.largest_batch();
    const Range mine = share(outputs, product.output_unit(), part);
    for_each_piece(mine, width, [&](std::int64_t first, std::int64_t count) {
      const Packed sums = {tile, batch.tokens, round_up(count, kLine)};
      product.multiply(packed_x(batch), {0, inputs, first, count}, sums);
      if (formula.activation != OGIVE_IDENTITY) {
        product.packing().activate(formula, sums, sums, count);
      }
      product.packing().store(sums, problem.y.part(batch.first, batch.tokens, first, count));
    });
  };
  schedule.run([&](auto step) {
    step(schedule.parts_to_pack(inputs), pack);
    step(std::min(schedule.parts_to_multiply(problem.layer.size()), room / kLine), multiply);
  });
}

}  // namespace ogive::cpu::linear
