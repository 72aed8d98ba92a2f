// Every matrix kernel. This list drives selection, the tests and the benchmarks.
//
// X(target, name) stands for `ogive::target::name`, a Kernel that a file in this folder defines. A
// call gets the first of its target's kernels that the processor can run and that takes the call.
#pragma once

#include "linear/kernel.hpp"

#define OGIVE_FLOAT_KERNELS(X, target) X(target, gemv) X(target, gemm_out_in) X(target, gemm_in_out)

// clang-format off
#if defined(__x86_64__)
#define OGIVE_VECTOR_KERNELS(X)  \
  X(avx512, gemm_bf16_out_in)    \
  X(avx512, gemm_bf16_in_out)    \
  OGIVE_FLOAT_KERNELS(X, avx512) \
  X(avx512, int8_amx)            \
  X(avx512, int8_vnni)           \
  X(avx512, int8_madd16)         \
  X(avx512, int8_madd)           \
  OGIVE_FLOAT_KERNELS(X, avx2)   \
  X(avx2, int8_vnni)             \
  X(avx2, int8_madd16)           \
  X(avx2, int8_madd)
#elif defined(__aarch64__)
#define OGIVE_VECTOR_KERNELS(X) \
  OGIVE_FLOAT_KERNELS(X, neon)  \
  X(neon, int8_dot)             \
  X(neon, int8_mull)
#else
#define OGIVE_VECTOR_KERNELS(X)
#endif

#define OGIVE_KERNELS(X)         \
  OGIVE_VECTOR_KERNELS(X)        \
  OGIVE_FLOAT_KERNELS(X, scalar) \
  X(scalar, int8_plain)
// clang-format on

#define OGIVE_DECLARE_KERNEL(target, name) \
  namespace ogive::target {                \
  extern const cpu::linear::Kernel name;   \
  }
OGIVE_KERNELS(OGIVE_DECLARE_KERNEL)
#undef OGIVE_DECLARE_KERNEL
