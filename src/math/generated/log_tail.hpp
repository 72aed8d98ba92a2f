// Written by tools/coefficients/generate.py. Run `make coefficients`; do not edit.
#pragma once

#include "math/tables.hpp"

namespace ogive {

template <class T> OGIVE_CONSTANT auto kLogTailDecay = nullptr;
// Error of the fit: 7.83e-09
template <> OGIVE_CONSTANT auto kLogTailDecay<float> = Polynomial<float, 7>{{0x1p-48F, -0x1.62e43p-49F, 0x1.ebfbb6p-51F, -0x1.c6afaap-53F, 0x1.3b4ae2p-55F, -0x1.5ee8c4p-58F, 0x1.2daae4p-61F}};

template <class T> OGIVE_CONSTANT auto kLogTail = nullptr;
// Error of the fit: 1.03e-07
template <> OGIVE_CONSTANT auto kLogTail<float> = Rows({{-0x1.26aec4p+0F, -0x1.d63ddcp-2F, -0x1.adbf2p-5F, 0x1.cf242p-8F, -0x1.32dc96p-12F, 0x1p+47F}, {-0x1.19a398p+1F, -0x1.27cc22p-1F, -0x1.ccb00cp-6F, 0x1.38419ep-8F, -0x1.2dbef6p-11F, 0x1.44ed0cp+45F}, {-0x1.b63ffp+1F, -0x1.471fb2p-1F, -0x1.d3b0c8p-7F, 0x1.387d7p-9F, -0x1.6d6fb4p-12F, 0x1.74bcf8p+42F}, {-0x1.2f22fcp+2F, -0x1.574546p-1F, -0x1.efcd6ap-8F, 0x1.2c3f66p-10F, -0x1.625f1ap-13F, 0x1.61de2p+38F}, {-0x1.86292ap+2F, -0x1.6017a6p-1F, -0x1.1964acp-8F, 0x1.2d4e24p-11F, -0x1.3a8396p-14F, 0x1.09ad7ap+33F}, {-0x1.dee1fep+2F, -0x1.654114p-1F, -0x1.5553bep-9F, 0x1.42318p-12F, -0x1.178618p-15F, 0x1.33ca3p+26F}, {-0x1.1c5062p+3F, -0x1.68787ap-1F, -0x1.b6272ap-10F, 0x1.6f0bd4p-13F, -0x1.53552ap-16F, 0x1.0f30fp+18F}, {-0x1.49837ep+3F, -0x1.6a95d4p-1F, -0x1.28c66ep-10F, 0x1.b9b316p-14F, 0x1.d872fcp-19F, 0x1.683c36p+8F}, {-0x1.76eedcp+3F, -0x1.6c0a12p-1F, -0x1.9f4f0ap-11F, 0x1.17b90cp-14F, 0x0p+0F, 0x1.669d2cp-3F}, {-0x1.a4819cp+3F, -0x1.6d13c2p-1F, -0x1.2cecep-11F, 0x1.706d12p-15F, 0x0p+0F, 0x1.0a7afcp-15F}, {-0x1.d230e6p+3F, -0x1.6dd76ap-1F, -0x1.c2d2a8p-12F, 0x1.f56f7ep-16F, 0x0p+0F, 0x1.26c75ep-29F}, {-0x1.fff57cp+3F, -0x1.6e6b5cp-1F, -0x1.585816p-12F, 0x1.64077cp-16F, 0x0p+0F, 0x1.e468e6p-45F}, {-0x1.16e52cp+4F, -0x1.6eddc2p-1F, -0x1.0f32b4p-12F, 0x1.0162ep-16F, 0x0p+0F, 0x1.272b32p-61F}, {-0x1.2dd5f6p+4F, -0x1.6f37f2p-1F, -0x1.a73b9p-13F, 0x1.7d7028p-17F, 0x0p+0F, 0x1.0a70aap-79F}, {-0x1.44cbccp+4F, -0x1.6f803ep-1F, -0x1.5515fep-13F, 0x1.1d511cp-17F, 0x0p+0F, 0x1.63f222p-99F}});

template <class T> OGIVE_CONSTANT auto kLogTailLimit = nullptr;
template <> OGIVE_CONSTANT auto kLogTailLimit<float> = 0x1.ep+3F;

template <class T> OGIVE_CONSTANT auto kGeluUnderflow = nullptr;
template <> OGIVE_CONSTANT auto kGeluUnderflow<float> = -0x1.a4ae0cp+3F;

}  // namespace ogive
