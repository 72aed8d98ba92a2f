// Written by tools/coefficients/generate.py. Run `make coefficients`; do not edit.
#pragma once

#include "math/tables.hpp"

namespace ogive {

template <class T> OGIVE_CONSTANT auto kNormalBend = nullptr;
template <> OGIVE_CONSTANT auto kNormalBend<float> = 0x1.826a44p-2F;
template <> OGIVE_CONSTANT auto kNormalBend<double> = 0x1.4p-2;

template <class T> OGIVE_CONSTANT auto kNormalLimit = nullptr;
template <> OGIVE_CONSTANT auto kNormalLimit<float> = 0x1.ep+3F;
template <> OGIVE_CONSTANT auto kNormalLimit<double> = 0x1.38p+5;

template <class T> OGIVE_CONSTANT auto kBellStep = nullptr;
template <> OGIVE_CONSTANT auto kBellStep<float> = Split<float>{0x1.62e4p+0F, 0x0p+0F};
template <> OGIVE_CONSTANT auto kBellStep<double> = Split<double>{0x1.62e42fefa38p+0, 0x1.ef35793c7673p-44};

template <class T> OGIVE_CONSTANT auto kBellOffset = nullptr;
template <> OGIVE_CONSTANT auto kBellOffset<float> = 0x1p-16F;
template <> OGIVE_CONSTANT auto kBellOffset<double> = 0x0p+0;

template <class T> OGIVE_CONSTANT auto kGeluUnderflow = nullptr;
template <> OGIVE_CONSTANT auto kGeluUnderflow<float> = -0x1.a4ae0cp+3F;

template <class T> OGIVE_CONSTANT auto kNormalDecline = nullptr;
// Error of the fit: 2.75e-08
template <> OGIVE_CONSTANT auto kNormalDecline<float> = Polynomial<float, 9>{{0x1.ae9e84p-1F, 0x1.8a9f3cp-4F, -0x1.425d2ap-7F, -0x1.03681cp-7F, 0x1.b4cb16p-12F, -0x1.75a27cp-10F, 0x1.e812e2p-11F, -0x1.2b52bep-13F, -0x1.4f412cp-25F}};
// Error of the fit: 5.33e-18
template <> OGIVE_CONSTANT auto kNormalDecline<double> = Polynomial<double, 24>{{-0x1.9fb9a25b8ee5fp-6, -0x1.21e16ca514e9ep-5, -0x1.888aa72ae38a2p-6, 0x1.b08d617d42544p-9, 0x1.8440740faa53bp-10, -0x1.2ded604faf9e2p-12, -0x1.15d2db1248435p-13, 0x1.978fe3fc85c91p-16, 0x1.db362825b0b49p-17, -0x1.c993c4966b0d8p-20, -0x1.abe3efc46f395p-20, 0x1.b1f74bacccab1p-25, 0x1.71627b4e9e094p-23, 0x1.97ba53da2df24p-27, -0x1.1a36f88e35bfap-26, -0x1.a1edb4a9c9828p-29, 0x1.5acd1b0bd9c4p-30, 0x1.dea6ab796ab25p-32, -0x1.1e7fb65cd0b2dp-34, -0x1.8134d8fde469ep-35, 0x1.375aadc7e057dp-40, 0x1.a45dc72d59c8dp-39, 0x1.395c391096646p-44, -0x1.e4e60fabfcfddp-44}};

template <class T> OGIVE_CONSTANT auto kNormalSlope = nullptr;
// Error of the fit: 1.01e-07
template <> OGIVE_CONSTANT auto kNormalSlope<float> = Polynomial<float, 8>{{-0x1.988426p+0F, 0x1.fffa9ap-2F, -0x1.3c651cp-4F, -0x1.25ba8p-8F, 0x1.64d248p-10F, 0x1.1ef342p-11F, -0x1.e13358p-14F, -0x1.e8fe54p-24F}};
// Error of the fit: 2.69e-17
template <> OGIVE_CONSTANT auto kNormalSlope<double> = Polynomial<double, 22>{{-0x1.0fbc543b0ca9ap+0, 0x1.e2cf8b83e672ap-3, -0x1.059cec8da288p-4, 0x1.65d277bd47885p-7, -0x1.c82b52b9756dap-12, -0x1.0a036eb768fbcp-12, 0x1.efeee585f06c8p-16, 0x1.4b5eb44cd9c5ep-17, -0x1.400659e1676fep-20, -0x1.35323a2f1bd7fp-21, 0x1.6299d7fadb335p-26, 0x1.42d723c520284p-25, 0x1.fc93cf328a351p-29, -0x1.16174a413e3dbp-29, -0x1.5d7ff2d8efc5ep-31, 0x1.01f045756a13ap-35, 0x1.04cc4c6801919p-34, 0x1.73a94f743b99p-37, -0x1.cf19545df45d2p-39, -0x1.942a5449e7d84p-40, 0x1.57d2f521fb8dp-44, 0x1.555e2e5cd63bep-44}};

template <class T> OGIVE_CONSTANT auto kHalfBell = nullptr;
// Error of the fit: 6.25e-09
template <> OGIVE_CONSTANT auto kHalfBell<float> = Polynomial<float, 7>{{0x1.00008p-49F, -0x1.0000a4p-50F, 0x1.0000cep-52F, -0x1.555478p-55F, 0x1.5546fcp-58F, -0x1.12bc08p-61F, 0x1.78b562p-65F}};
// Error of the fit: 1.14e-18
template <> OGIVE_CONSTANT auto kHalfBell<double> = Polynomial<double, 13>{{0x1p-97, -0x1p-98, 0x1.ffffffffffffcp-101, -0x1.5555555555534p-103, 0x1.5555555556087p-106, -0x1.1111111118616p-109, 0x1.6c16c1695b341p-113, -0x1.a01a018220b04p-117, 0x1.a01a0b88699fcp-121, -0x1.71de57a14720ep-125, 0x1.27d3d789bc114p-129, -0x1.aed2639098984p-134, 0x1.35fdfc95d133p-138}};

template <class T> OGIVE_CONSTANT auto kNormalCentre = nullptr;
template <> OGIVE_CONSTANT auto kNormalCentre<double> = 0x1.8p+0;

}  // namespace ogive
