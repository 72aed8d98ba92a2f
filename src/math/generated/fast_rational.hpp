// Written by tools/coefficients/generate.py. Run `make coefficients`; do not edit.
#pragma once

#include "math/tables.hpp"

namespace ogive {

template <class T> OGIVE_CONSTANT auto kRationalGelu = nullptr;
// Error of the fit: 5.90e-08
template <> OGIVE_CONSTANT auto kRationalGelu<float> = SquaredRational<4, 6>{0x1.666666p+2F, {{{0x1.02995cp-3F, -0x1.d4d07p-5F, 0x1.1aa0cep-7F, -0x1.b15b1p-12F}}, {{0x1p+0F, -0x1.dce9d8p-3F, 0x1.169bd4p-3F, -0x1.e79d62p-7F, 0x1.d13fe8p-9F, 0x1.51a894p-12F}}}};

template <class T> OGIVE_CONSTANT auto kRationalGeluTanh = nullptr;
// Error of the fit: 4.22e-08
template <> OGIVE_CONSTANT auto kRationalGeluTanh<float> = SquaredRational<4, 6>{0x1.666666p+2F, {{{0x1.02995cp-3F, -0x1.233496p-4F, 0x1.c00386p-7F, -0x1.d6239ep-11F}}, {{0x1p+0F, -0x1.5ee68ap-2F, 0x1.36c3ep-3F, -0x1.d29964p-6F, 0x1.e5738ap-9F, 0x1.e79842p-15F}}}};

}  // namespace ogive
