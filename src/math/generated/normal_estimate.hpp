// Written by tools/coefficients/generate.py. Run `make coefficients`; do not edit.
#pragma once

#include "math/tables.hpp"

namespace ogive {

template <class T> OGIVE_CONSTANT auto kEstimateStep = nullptr;
template <> OGIVE_CONSTANT auto kEstimateStep<double> = 0x1.62e42fefa39efp+0;

template <class T> OGIVE_CONSTANT auto kEstimateLimit = nullptr;
template <> OGIVE_CONSTANT auto kEstimateLimit<double> = 0x1.dp+3;

template <class T> OGIVE_CONSTANT auto kEstimateBell = nullptr;
// Error of the fit: 8.28e-13
template <> OGIVE_CONSTANT auto kEstimateBell<double> = Polynomial<double, 9>{{0x1p-96, -0x1.ffffffffda317p-98, 0x1.0000000066559p-99, -0x1.5555559d248ffp-102, 0x1.5555542d2a64ep-105, -0x1.1110855795754p-108, 0x1.6c188e2e1b73p-112, -0x1.a1a59cc22bad5p-116, 0x1.9ef22b3ebbc4bp-120}};

template <class T> OGIVE_CONSTANT auto kMills = nullptr;
// Error of the fit: 1.11e-12
template <> OGIVE_CONSTANT auto kMills<double> = Rational<double, 7, 8>{{{0x1p-1, 0x1.2437984231527p-1, 0x1.47dbf8f9e1b95p-2, 0x1.babe9403339f1p-4, 0x1.77935a3846b1fp-6, 0x1.7c4e736413a36p-9, 0x1.6d4227421eaep-13}}, {{0x1p+0, 0x1.f079c1e137388p+0, 0x1.b00f530e2a1e4p+0, 0x1.b7d9c03cf2ba9p-1, 0x1.1ce6991843a39p-2, 0x1.da4a02731407fp-5, 0x1.dca4cefa8e23fp-8, 0x1.c9c891201d601p-12}}};

}  // namespace ogive
