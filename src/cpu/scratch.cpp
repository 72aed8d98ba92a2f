#include "cpu/scratch.hpp"

#include <atomic>

namespace ogive::cpu {
namespace {

std::atomic<bool> taken[Scratch::kSharedCount];
alignas(64) std::byte buffers[Scratch::kSharedCount][Scratch::kSharedBytes];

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
