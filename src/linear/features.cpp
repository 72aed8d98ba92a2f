#include "linear/features.hpp"

#include "core/remembered.hpp"
#include "os/os.hpp"

#ifdef __x86_64__
#include "cpu/x86.hpp"
#endif

namespace ogive::cpu::linear {

#if defined(__x86_64__)
bool has_avx_vnni() { return has_all(Cpuid(7, 1).eax, bit_AVXVNNI); }

bool has_avx512_vnni() { return has_all(Cpuid(7).ecx, bit_AVX512VNNI); }

bool has_amx() {
  constexpr unsigned kTilesAndInt8 = 3U << 24;
  constexpr unsigned kTileRegisters = 3U << 17;
  return has_all(Cpuid(7).edx, kTilesAndInt8) && has_all(saved_registers(), kTileRegisters) &&
         os::request_amx();
}

bool has_avx512_bf16() { return has_all(Cpuid(7, 1).eax, bit_AVX512BF16); }

bool has_fast_avx512_bf16() {
  // Every product asks, and in a virtual machine `cpuid` takes microseconds.
  static constinit Remembered<bool> fast;
  return fast.get([] { return has_avx512_bf16() && Cpuid(0).ebx == signature_AMD_ebx; });
}
#elif defined(__aarch64__)
bool has_neon_dot_product() { return os::has_arm_dot_product(); }
#endif

}  // namespace ogive::cpu::linear
