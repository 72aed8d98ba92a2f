// The hidden units are walked a chunk at a time, so only a chunk of a batch ever exists:
//
//   pack                  x of the batch
//   for each chunk:
//     expand              the chunk's activations, packed for the last layer while in the cache
//     contract            add their share of y, and store y after the last chunk
#include "ffn/ffn.hpp"

namespace ogive::cpu::ffn {
namespace {

using linear::Batch;
using linear::Blocking;
using linear::kLine;
using linear::Packed;
using linear::Processor;
using linear::round_up;

// An odd number of cache lines, so that the rows of y's sums fall in different cache sets.
std::int64_t output_room(const Block& block) {
  return round_up(block.down.outputs(), kLine) | kLine;
}

// Where each buffer of a batch begins, in floats. The packed x comes first. Quantised tokens depend
// on the weights that they will meet, so then the gate has its own.
struct Buffers {
  Buffers(const Block& block, std::int64_t tokens) {
    const linear::WeightFormat& format = block.up.format();
    const Blocking& blocking = format.blocking;
    const std::int64_t room = linear::batch_room(tokens);
    const std::int64_t chunk =
        std::min(room * round_up(block.up.outputs(), blocking.unit), blocking.chunk_floats);
    const std::int64_t x = room * round_up(block.up.inputs(), blocking.unit);
    gate_x = block.gated && format.quantized ? x : 0;
    gate = gate_x + x;
    up = gate + (block.gated ? chunk : 0);
    repacked = up + chunk;
    y = repacked + (format.quantized ? chunk : chunk / 2);  // bfloat16 needs only half
    end = y + room * output_room(block);
  }

  std::int64_t gate_x, gate, up, repacked, y, end;
};

bool is_all_bfloat16(const Problem& p) {
  const Block& b = p.block;
  return p.x.dtype == OGIVE_BFLOAT16 && b.up.weight.dtype == OGIVE_BFLOAT16 &&
         b.down.weight.dtype == OGIVE_BFLOAT16 &&
         (!b.gated || b.gate.weight.dtype == OGIVE_BFLOAT16);
}

class Driver {
 public:
  Driver(const Processor& processor, const Problem& p, std::span<std::byte> workspace,
         const ogive_executor* executor)
      : problem_(p),
        formula_(linear::epilogue(p.formula, p.block.up.format())),
        blocking_(p.block.up.format().blocking),
        buffers_(p.block, p.x.rows),
        schedule_(p.x.rows, buffers_.end, workspace, executor),
        gate_(processor, p.block.gate, p.x.rows, is_all_bfloat16(p)),
        up_(processor, p.block.up, p.x.rows, is_all_bfloat16(p)),
        down_(processor, p.block.down, p.x.rows, is_all_bfloat16(p)),
        hidden_(p.block.up.outputs()),
        chunk_(choose_chunk()) {}

  void run() const {
    schedule_.run([&](auto step) {
      step(schedule_.parts_to_pack(problem_.x.cols), [&](const Batch& batch, Part part) {
        up_.pack(problem_.x, batch, part, packed_x(batch));
        if (buffers_.gate_x != 0)
          gate_.pack(problem_.x, batch, part, packed_x(batch, buffers_.gate_x));
      });
      std::int64_t first = 0;
      do {  // with no hidden units, y is still its bias
        const Range chunk = {first, std::min(first + chunk_, hidden_)};
        step(schedule_.parts_to_multiply(problem_.x.cols * chunk_),
             [&](const Batch& batch, Part part) { expand(batch, chunk, part); });
        step(schedule_.parts_to_multiply(problem_.y.cols * chunk_),
             [&](const Batch& batch, Part part) { contract(batch, chunk, part); });
        first += chunk_;
      } while (first < hidden_);
    });
  }

 private:
  void expand(const Batch& batch, Range chunk, Part part) const {
    const linear::Packing& packing = up_.packing();
    const Range mine = share(chunk.end - chunk.begin, blocking_.unit, part);
    const int width = blocking_.tile_outputs(batch.tokens);
    for_each_piece(mine, width, [&](std::int64_t first, std::int64_t count) {
      // Sums that will be repacked are one tile, which this thread uses over and over.
      const auto sums = [&](std::int64_t buffer) {
        float* const data = batch.buffers + buffer;
        if (packing.repack == nullptr) return Packed{data, batch.tokens, chunk_, first};
        return Packed{data + mine.begin * schedule_.largest_batch(), batch.tokens,
                      round_up(count, kLine)};
      };
      const linear::Slice slice = {0, problem_.x.cols, chunk.begin + first, count};
      const Packed up = sums(buffers_.up);
      const Packed gate = problem_.block.gated ? sums(buffers_.gate) : up;
      if (problem_.block.gated) gate_.multiply(packed_x(batch, buffers_.gate_x), slice, gate);
      up_.multiply(packed_x(batch), slice, up);
      packing.activate(formula_, gate, up, count);
      if (packing.repack != nullptr) {
        down_.repack(up, count, slice.first_output, activations(batch).from(first));
      }
    });
  }

  void contract(const Batch& batch, Range chunk, Part part) const {
    const Range mine = share(problem_.y.cols, down_.output_unit(), part);
    const std::int64_t count = mine.end - mine.begin;
    if (count == 0) return;
    const Packed sums = {batch.buffers + buffers_.y, batch.tokens, output_room(problem_.block),
                         mine.begin};
    down_.multiply(activations(batch), {chunk.begin, chunk.end - chunk.begin, mine.begin, count},
                   sums);
    if (chunk.end == hidden_) {
      down_.packing().store(sums, problem_.y.part(batch.first, batch.tokens, mine.begin, count));
    }
  }

  [[nodiscard]] Packed packed_x(const Batch& batch, std::int64_t buffer = 0) const {
    return {batch.buffers + buffer, batch.tokens, round_up(problem_.x.cols, blocking_.unit)};
  }

  [[nodiscard]] Packed activations(const Batch& batch) const {
    const bool repacked = up_.packing().repack != nullptr;
    return {batch.buffers + (repacked ? buffers_.repacked : buffers_.up), batch.tokens, chunk_};
  }

  // Chunks are nearly equal, so that the last is not a sliver.
  [[nodiscard]] std::int64_t choose_chunk() const {
    const std::int64_t unit = blocking_.chunk_unit;
    const std::int64_t hidden = std::max<std::int64_t>(1, hidden_);
    const std::int64_t units = divide_up(hidden, unit);
    const std::int64_t most = blocking_.chunk_floats / schedule_.largest_batch() / unit;
    return std::min(divide_up(units, divide_up(units, most)) * unit,
                    round_up(hidden, blocking_.unit));
  }

  const Problem& problem_;
  Formula formula_;
  Blocking blocking_;
  Buffers buffers_;
  linear::Schedule schedule_;
  linear::Product gate_, up_, down_;
  std::int64_t hidden_, chunk_;
};

}  // namespace

std::int64_t batch_floats(const Block& block, std::int64_t tokens) {
  return Buffers(block, tokens).end;
}

void run(const Processor& processor, const Problem& problem, std::span<std::byte> workspace,
         const ogive_executor* executor) {
  if (problem.y.rows == 0 || problem.y.cols == 0) return;
  Driver(processor, problem, workspace, executor).run();
}

}  // namespace ogive::cpu::ffn
