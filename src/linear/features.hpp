// Instructions that only matrix kernels use, and that therefore make no target of their own. Each
// function presumes that the processor has the kernel's target.
#pragma once

namespace ogive::cpu::linear {

bool has_avx_vnni();
bool has_avx512_vnni();
// Also asks the operating system to let this process use it.
bool has_amx();
bool has_avx512_bf16();
// vdpbf16ps does twice the work of an FMA in the same time on AMD's cores, and half on Intel's.
bool has_fast_avx512_bf16();
bool has_neon_dot_product();

}  // namespace ogive::cpu::linear
