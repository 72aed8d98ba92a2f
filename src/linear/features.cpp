#include "linear/features.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace ogive::cpu::linear {

#if defined(__x86_64__)
bool has_avx_vnni() {
  // Clang 14's __builtin_cpu_supports does not know it.
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  return (features & bit_AVXVNNI) != 0;
}

bool has_avx512_vnni() { return __builtin_cpu_supports("avx512vnni"); }

bool has_avx512_bf16() { return __builtin_cpu_supports("avx512bf16"); }

bool has_fast_avx512_bf16() { return has_avx512_bf16() && __builtin_cpu_is("amd"); }
#elif defined(__aarch64__)
bool has_neon_dot_product() {
#if defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__ARM_FEATURE_DOTPROD)
  return true;
#else
  return false;
#endif
}
#endif

}  // namespace ogive::cpu::linear
