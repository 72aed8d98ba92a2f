// Written by tools/coefficients/generate.py. Run `make coefficients`; do not edit.
#pragma once

#include "math/tables.hpp"

namespace ogive {

template <class T> OGIVE_CONSTANT auto kBellStep = nullptr;
template <> OGIVE_CONSTANT auto kBellStep<float> = 0x1.62e4p+0F;
template <> OGIVE_CONSTANT auto kBellStep<double> = 0x1.62e42fefa39efp+0;

template <class T> OGIVE_CONSTANT auto kBellShift = nullptr;
template <> OGIVE_CONSTANT auto kBellShift<float> = -13;
template <> OGIVE_CONSTANT auto kBellShift<double> = 0;

template <class T> OGIVE_CONSTANT auto kBellLimit = nullptr;
template <> OGIVE_CONSTANT auto kBellLimit<float> = 0x1.df8d0cp+3F;
template <> OGIVE_CONSTANT auto kBellLimit<double> = 0x1.dp+3;

template <class T> OGIVE_CONSTANT auto kBellExp = nullptr;
// Error of the fit: 9.46e-08
template <> OGIVE_CONSTANT auto kBellExp<float> = Polynomial<float, 6>{{0x1p-48F, -0x1.00001ep-49F, 0x1.fffe4ap-52F, -0x1.555aaap-54F, 0x1.573d4ap-57F, -0x1.0fc786p-60F}};
// Error of the fit: 8.28e-13
template <> OGIVE_CONSTANT auto kBellExp<double> = Polynomial<double, 9>{{0x1p-96, -0x1.ffffffffda317p-98, 0x1.0000000066559p-99, -0x1.5555559d248ffp-102, 0x1.5555542d2a64ep-105, -0x1.1110855795754p-108, 0x1.6c188e2e1b73p-112, -0x1.a1a59cc22bad5p-116, 0x1.9ef22b3ebbc4bp-120}};

template <class T> OGIVE_CONSTANT auto kRampSlope = nullptr;
template <> OGIVE_CONSTANT auto kRampSlope<float> = Rows({{0x1.f9df4ap+11F, -0x1.8a244cp+12F, 0x1.8bd278p+10F, -0x1.1529d2p+9F, 0x1.cf5e7ep+6F, -0x1.59a8cp+3F}, {0x1.dea758p+11F, -0x1.678986p+12F, 0x1.f9b536p+9F, -0x1.fcf44ep+7F, 0x1.20bcd6p+5F, -0x1.1a3d8ep+1F}, {0x1.a2c16ep+11F, -0x1.3753c6p+12F, 0x1.fcdb3ap+8F, -0x1.6321a4p+6F, 0x1.0e649ep+3F, -0x1.5b2ca2p-2F}, {0x1.4e4e78p+11F, -0x1.0b42b6p+12F, 0x1.a71ba2p+7F, -0x1.981eb8p+4F, 0x1.a868d8p+0F, -0x1.71f732p-5F}, {0x1.f7b522p+10F, -0x1.dc7bbcp+11F, 0x1.3eae1ep+6F, -0x1.a73dep+2F, 0x1.2bf992p-2F, -0x1.6239e4p-8F}, {0x1.6adbf6p+10F, -0x1.baebc2p+11F, 0x1.c13c88p+4F, -0x1.9e9cf8p+0F, 0x1.96cad6p-5F, -0x1.4d28d6p-11F}, {0x1p+12F, -0x1.9883bap+12F, 0x1.ffba5ap+10F, -0x1.0dbabcp+10F, 0x1.d34218p+8F, -0x1.f86478p+6F}, {0x1.ffa6c6p+11F, -0x1.96f71cp+12F, 0x1.e8c75cp+10F, -0x1.c1bc84p+9F, 0x1.1853dap+8F, -0x1.583178p+5F}});

template <class T> OGIVE_CONSTANT auto kMills = nullptr;
// Error of the fit: 1.11e-12
template <> OGIVE_CONSTANT auto kMills<double> = Rational<double, 7, 8>{{{0x1p-1, 0x1.2437984231527p-1, 0x1.47dbf8f9e1b95p-2, 0x1.babe9403339f1p-4, 0x1.77935a3846b1fp-6, 0x1.7c4e736413a36p-9, 0x1.6d4227421eaep-13}}, {{0x1p+0, 0x1.f079c1e137388p+0, 0x1.b00f530e2a1e4p+0, 0x1.b7d9c03cf2ba9p-1, 0x1.1ce6991843a39p-2, 0x1.da4a02731407fp-5, 0x1.dca4cefa8e23fp-8, 0x1.c9c891201d601p-12}}};

}  // namespace ogive
