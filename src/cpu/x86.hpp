// What an x86 processor says of itself. __builtin_cpu_supports would need a runtime library that
// not every toolchain has.
#pragma once

#include <cpuid.h>

namespace ogive::cpu {

// All zero for a leaf that the processor does not have.
struct Cpuid {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  explicit Cpuid(unsigned leaf, unsigned subleaf = 0) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

inline bool has_all(unsigned word, unsigned bits) { return (word & bits) == bits; }

// A bit for each set of registers that the operating system saves when it changes threads.
inline unsigned saved_registers() {
  if (!has_all(Cpuid(1).ecx, bit_OSXSAVE)) return 0;
  unsigned low = 0;
  unsigned high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

inline bool has_avx2_target() {
  constexpr unsigned kYmm = 0x06;
  return has_all(saved_registers(), kYmm) && has_all(Cpuid(1).ecx, bit_AVX | bit_FMA | bit_F16C) &&
         has_all(Cpuid(7).ebx, bit_AVX2);
}

inline bool has_avx512_target() {
  constexpr unsigned kZmm = 0xE6;
  return has_avx2_target() && has_all(saved_registers(), kZmm) &&
         has_all(Cpuid(7).ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
}

}  // namespace ogive::cpu
