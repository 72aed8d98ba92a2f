// Written by tools/coefficients/generate.py. Run `make coefficients`; do not edit.
#pragma once

#include "math/tables.hpp"

namespace ogive {

template <class T> OGIVE_CONSTANT auto kBellLimit = nullptr;
template <> OGIVE_CONSTANT auto kBellLimit<float> = 0x1.f26be4p+3F;
template <> OGIVE_CONSTANT auto kBellLimit<double> = 0x1.dp+3;

template <class T> OGIVE_CONSTANT auto kBellExp = nullptr;
// Error of the fit: 9.29e-08
template <> OGIVE_CONSTANT auto kBellExp<float> = Polynomial<float, 6>{{0x1p-48F, -0x1.fffff6p-50F, 0x1.fffdcp-52F, -0x1.555a78p-54F, 0x1.573c78p-57F, -0x1.0fa65p-60F}};
// Error of the fit: 8.28e-13
template <> OGIVE_CONSTANT auto kBellExp<double> = Polynomial<double, 9>{{0x1p-96, -0x1.ffffffffda317p-98, 0x1.0000000066559p-99, -0x1.5555559d248c3p-102, 0x1.5555542d2a547p-105, -0x1.1110855798be7p-108, 0x1.6c188e2e3a03ep-112, -0x1.a1a59cbea4d1ap-116, 0x1.9ef22b1cda32fp-120}};

template <class T> OGIVE_CONSTANT auto kMills = nullptr;
// Error of the fit: 3.76e-08
template <> OGIVE_CONSTANT auto kMills<float> = Rational<float, 4, 5>{{{0x1p-1F, 0x1.5d5fep-2F, 0x1.b8ce72p-4F, 0x1.d29784p-7F}}, {{0x1p+0F, 0x1.7af1fep+0F, 0x1.caec3ap-1F, 0x1.13d6ecp-2F, 0x1.247c42p-5F}}};
// Error of the fit: 1.11e-12
template <> OGIVE_CONSTANT auto kMills<double> = Rational<double, 7, 8>{{{0x1p-1, 0x1.243798539f4c1p-1, 0x1.47dbf91cf1f97p-2, 0x1.babe94480ae26p-4, 0x1.77935a8635097p-6, 0x1.7c4e73c96238fp-9, 0x1.6d4227bd98bfbp-13}}, {{0x1p+0, 0x1.f079c1f2a5322p+0, 0x1.b00f532d9a626p+0, 0x1.b7d9c06ee5bf6p-1, 0x1.1ce6994560dabp-2, 0x1.da4a02d5f6da9p-5, 0x1.dca4cf7985e41p-8, 0x1.c9c891badee1ep-12}}};

}  // namespace ogive
