// Working memory for a call that may neither allocate nor count on a large stack.
#pragma once

#include <cstddef>
#include <span>

#include "os/os.hpp"

namespace ogive::cpu {

// Borrows one of the process's static buffers, which take address space only until they are first
// used. If other threads hold them all, it has a small one of its own, so nobody waits.
class Scratch {
 public:
  static constexpr int kSharedCount = os::kIsBareMetal ? 0 : 128;
  static constexpr std::size_t kSharedBytes = std::size_t{64} << 10;
  static constexpr std::size_t kOwnBytes = std::size_t{4} << 10;

  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // They start on a cache line.
  [[nodiscard]] std::span<std::byte> bytes();

 private:
  alignas(64) std::byte own_[kOwnBytes];
  int borrowed_ = 0;  // kSharedCount for none
};

}  // namespace ogive::cpu
