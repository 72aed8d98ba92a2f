// The innermost loops, which take a common call from memory to memory in registers.
#pragma once

#include "core/build.hpp"
#include "cpu/tile.hpp"

namespace ogive::OGIVE_TARGET {

inline constexpr std::int64_t kPrefetchBytes = 2048;

// Whether the target has kernels that compute in float64.
inline constexpr bool kHasWideKernels = !kSmallBuild || Floats::kCount == 1;

// Without these, dropout, 16-bit and gated backward calls go through the tile machine.
inline constexpr bool kHasAllShapes = !kSmallBuild && Floats::kCount > 1;

// What a kernel does about the tiniest float32 results.
enum class Underflow {
  kByProcessor,   // they are subnormal, or zero if the thread flushes
  kWithoutStall,  // they are subnormal, made without the slow operation where that is possible
  kPastTailEnd    // as kByProcessor, and zero past the activation's kTailEnd
};

OGIVE_INLINE Underflow underflow_of(const Formula& f) {
  if (f.flush_tail) return Underflow::kPastTailEnd;
  return f.avoid_stalls && !f.flush ? Underflow::kWithoutStall : Underflow::kByProcessor;
}

// The operands of a 16-bit kernel that may have either the storage type or the compute type.
inline constexpr unsigned kEitherTypeSlots = slot_bits(kY, kGrad, kBias, kUpBias);

// Adjacent elements at any alignment. Sums are doubles, and are added to.
struct Streams {
  unsigned slots;
  std::byte* data[kScales];
  std::int64_t ahead = kPrefetchBytes;  // how far past each access to prefetch
  unsigned stored = kShapedSlots;       // those with the storage type, not the compute type
  Underflow underflow = Underflow::kByProcessor;
  const std::byte* uniforms = nullptr;  // for dropout, a random number for each element
  double dropout = 0, keep_scale = 1;
};

// `count` is a multiple of kStepCount. An output may be exactly an input.
using Kernel = void (*)(const Streams& streams, std::int64_t count, double parameter);

// What a kernel is chosen by.
struct Purpose {
  ogive_activation activation;
  Function function;  // the derivative, if `slots` has kXGrad
  unsigned slots;
  ogive_dtype storage;  // float64 if and only if that is the compute type
  bool dropout = false;
};

// Null if there is none. For the compute type there is always one without biases or kUpGrad.
Kernel kernel_for(const Purpose& purpose);

// The same for kPreciseValue, on float32.
Kernel precise_kernel_for(ogive_activation activation);

template <class V>
inline constexpr ogive_dtype kComputeType =
    std::is_same_v<V, Floats> ? OGIVE_FLOAT32 : OGIVE_FLOAT64;

}  // namespace ogive::OGIVE_TARGET
