// The floating-point state that the kernels need, for as long as they run.
#pragma once

#include <cfenv>
#include <cstdint>

#include "core/inline.hpp"

namespace ogive::cpu {

#ifdef __x86_64__
inline constexpr bool kMayStallOnSubnormals = true;
#else
inline constexpr bool kMayStallOnSubnormals = false;
#endif

// Rounds to nearest, keeps subnormals and traps nothing. Afterwards the thread has its own modes
// and exception flags back. Arithmetic belongs in a call that is not inlined beside this.
// With `flush`, x86 gives zero for a subnormal result, which there can cost a hundred cycles.
class DefaultFpState {
 public:
  DefaultFpState(const DefaultFpState&) = delete;
  DefaultFpState& operator=(const DefaultFpState&) = delete;

#if defined(__x86_64__)
  OGIVE_INLINE explicit DefaultFpState(bool flush = false) : saved_(__builtin_ia32_stmxcsr()) {
    const std::uint32_t wanted = flush ? kDefault | kFlush : kDefault;
    if ((saved_ & ~kFlags) != wanted) __builtin_ia32_ldmxcsr(wanted);
  }
  OGIVE_INLINE ~DefaultFpState() {
    if (__builtin_ia32_stmxcsr() != saved_) __builtin_ia32_ldmxcsr(saved_);
  }

 private:
  // <cfenv> would also save the x87 unit, which takes longer than a small call.
  static constexpr std::uint32_t kDefault = 0x1F80;
  static constexpr std::uint32_t kFlush = 0x8000;
  static constexpr std::uint32_t kFlags = 0x3F;
  std::uint32_t saved_;
#else
  OGIVE_INLINE explicit DefaultFpState(bool /*flush*/ = false) {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  OGIVE_INLINE ~DefaultFpState() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace ogive::cpu
