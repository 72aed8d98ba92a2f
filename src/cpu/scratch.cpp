#include "cpu/scratch.hpp"

#include <array>
#include <atomic>

namespace ogive::cpu {
namespace {

std::array<std::atomic<bool>, Scratch::kSharedCount> taken;
alignas(64) std::array<std::byte[Scratch::kSharedBytes], Scratch::kSharedCount> buffers;

bool take(int buffer) {
  return !taken[buffer].load(std::memory_order_relaxed) &&
         !taken[buffer].exchange(true, std::memory_order_acquire);
}

}  // namespace

Scratch::Scratch() {
  while (borrowed_ < kSharedCount && !take(borrowed_)) ++borrowed_;
}

Scratch::~Scratch() {
  if (borrowed_ < kSharedCount) taken[borrowed_].store(false, std::memory_order_release);
}

std::span<std::byte> Scratch::bytes() {
  if (borrowed_ < kSharedCount) return buffers[borrowed_];
  return own_;
}

}  // namespace ogive::cpu
