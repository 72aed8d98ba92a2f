// Cutting the tokens into batches, and sharing those among threads.
//
// With enough tokens, each thread takes batches of its own. Otherwise a group of threads shares a
// batch, and divides each step by its features, so no sum is ever split between threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <span>

#include "cpu/fp_state.hpp"
#include "cpu/share.hpp"
#include "linear/kernel.hpp"

namespace ogive::cpu::linear {

// The tokens that the buffers of a batch need room for, in a call with this many.
std::int64_t batch_room(std::int64_t tokens);

// The workspace that keeps `threads` threads busiest, if a batch needs `floats`. The size for one
// thread is the least.
std::size_t workspace_bytes(std::int64_t floats, std::int64_t tokens, std::int64_t threads);

std::int64_t count_threads(const ogive_executor* executor);

// Calls task(index) for each index below `count`. An executor is needed for more than one.
template <class Task>
void in_parallel(const ogive_executor* executor, std::int64_t count, Task task) {
  const auto call = [](void* argument, std::int64_t index) {
    const DefaultFpState state;
    (*static_cast<Task*>(argument))(index);
  };
  if (count == 1) return call(&task, 0);
  executor->run(executor->context, count, call, &task);
}

struct Batch {
  std::int64_t first, tokens;
  float* buffers;  // its part of the workspace
};

class Schedule {
 public:
  Schedule(std::int64_t tokens, std::int64_t batch_floats, std::span<std::byte> workspace,
           const ogive_executor* executor);

  // The tokens in the largest batch, padded.
  [[nodiscard]] std::int64_t largest_batch() const;

  // How many threads it pays to use for packing so many features, or for so many weights.
  [[nodiscard]] std::int64_t parts_to_pack(std::int64_t features) const;
  [[nodiscard]] std::int64_t parts_to_multiply(std::int64_t weights) const;

  // Takes every batch through steps(step). That calls step(parts, body) for each step in turn,
  // which calls body(batch, part) for each part and waits for them all.
  template <class Steps>
  void run(Steps steps) const {
    if (group_size_ == 1) {
      std::atomic<std::int64_t> next = 0;
      return in_parallel(executor_, groups_, [&](std::int64_t group) {
        for (std::int64_t index = next++; index < batches_; index = next++) {
          steps([&](std::int64_t /*parts*/, auto body) { body(batch(index, group), {0, 1}); });
        }
      });
    }
    for (std::int64_t first = 0; first < batches_; first += groups_) {
      steps([&](std::int64_t parts, auto body) {
        in_parallel(executor_, groups_ * parts, [&](std::int64_t task) {
          const std::int64_t group = task / parts;
          body(batch(first + group, group), {task % parts, parts});
        });
      });
    }
  }

 private:
  [[nodiscard]] Batch batch(std::int64_t index, std::int64_t group) const;

  const ogive_executor* executor_;
  std::int64_t tokens_, batch_floats_;
  float* floats_;
  std::int64_t groups_, group_size_, batches_;
};

}  // namespace ogive::cpu::linear
