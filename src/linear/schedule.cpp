#include "linear/schedule.hpp"

#include <memory>

namespace ogive::cpu::linear {
namespace {

constexpr std::size_t kAlignment = kLine * sizeof(float);

// With fewer tokens each than this, threads do better to share a batch and split the weights.
constexpr std::int64_t kOwnBatch = 96;

// Less than this takes less time than handing it to another thread.
constexpr std::int64_t kGrainWeights = 1 << 15;
constexpr std::int64_t kGrainElements = 1 << 14;

std::int64_t padded(std::int64_t tokens) {
  return tokens <= kFewTokens ? tokens : round_up(tokens, kLine);
}

std::int64_t most_groups(std::int64_t tokens, std::int64_t threads) {
  return std::clamp<std::int64_t>(tokens / kOwnBatch, 1, threads);
}

}  // namespace

std::int64_t batch_room(std::int64_t tokens) { return padded(std::min(tokens, kMaxBatch)); }

std::size_t workspace_bytes(std::int64_t floats, std::int64_t tokens, std::int64_t threads) {
  return floats == 0 ? 0 : most_groups(tokens, threads) * floats * sizeof(float) + kAlignment;
}

std::int64_t count_threads(const ogive_executor* executor) {
  constexpr std::int32_t kMost = 1 << 12;
  return executor != nullptr ? std::clamp(executor->threads(executor->context), 1, kMost) : 1;
}

Schedule::Schedule(std::int64_t tokens, std::int64_t batch_floats, std::span<std::byte> workspace,
                   const ogive_executor* executor)
    : executor_(executor), tokens_(tokens), batch_floats_(batch_floats) {
  void* start = workspace.data();
  std::size_t bytes = workspace.size();
  floats_ = static_cast<float*>(std::align(kAlignment, 0, start, bytes));
  const auto room = static_cast<std::int64_t>(bytes / sizeof(float)) / batch_floats;
  const std::int64_t threads = count_threads(executor);
  groups_ = std::min(room, most_groups(tokens, threads));
  while (threads % groups_ != 0) --groups_;
  group_size_ = threads / groups_;
  batches_ = round_up(divide_up(tokens, kMaxBatch), groups_);
}

std::int64_t Schedule::largest_batch() const { return padded(divide_up(tokens_, batches_)); }

std::int64_t Schedule::parts_to_pack(std::int64_t features) const {
  return std::clamp<std::int64_t>(features * largest_batch() / kGrainElements, 1, group_size_);
}

std::int64_t Schedule::parts_to_multiply(std::int64_t weights) const {
  const std::int64_t grain = kGrainWeights / divide_up(largest_batch(), kLine);
  return std::clamp<std::int64_t>(weights / grain, 1, group_size_);
}

Batch Schedule::batch(std::int64_t index, std::int64_t group) const {
  const Range mine = share(tokens_, kLine, {index, batches_});
  return {mine.begin, mine.end - mine.begin, floats_ + group * batch_floats_};
}

}  // namespace ogive::cpu::linear
