// The true functions, from each activation's textbook definition, and the contract's bounds.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "activations/all.hpp"
#include "sweep/jet.hpp"

namespace ogive::oracle {

// In double, `truth` is off by at most this share. The tails magnify the rounding of an argument by
// a few hundred, as far out as any float32 result is left.
inline constexpr double kDoubleTruthError = 0x1p-43;

// The value and both derivatives. Real is double for results of 32 bits or fewer, and otherwise
// MPFR's type. An infinity is taken as a number beyond any such result.
template <class Real>
std::array<Real, 3> truth(ogive_activation activation, double x, double parameter) {
  const Real far = std::is_same_v<Real, double> ? Real(1e90) : Real(1e200) * Real(1e200);
  const Jet<Real> at(std::isinf(x) ? (x > 0 ? far : -far) : Real(x), 1, 0);
#define OGIVE_DEFINITION(number, NAME, name, Class) \
  scalar::Class<scalar::Floats>::definition<Jet<Real>>,
  constexpr std::array kDefinitions = {OGIVE_ACTIVATIONS(OGIVE_DEFINITION)};
#undef OGIVE_DEFINITION
  const Jet<Real> y = kDefinitions.at(activation)(at, parameter);
  return {y.value, y.first, y.second};
}

inline std::span<const float> hardest_inputs(ogive_activation activation) {
#define OGIVE_HARDEST(number, NAME, name, Class) scalar::Class<scalar::Floats>::kHardest,
  constexpr std::span<const float> kHardest[] = {OGIVE_ACTIVATIONS(OGIVE_HARDEST)};
#undef OGIVE_HARDEST
  return kHardest[activation];
}

// Whether the fast mode has kernels of its own on any target. If not, it runs the default ones.
inline bool has_fast_mode(ogive_activation activation) {
#define OGIVE_FAST(number, NAME, name, Class) \
  scalar::HasFastMode<scalar::Class<scalar::Floats>, scalar::Floats>,
  constexpr bool kFast[] = {OGIVE_ACTIVATIONS(OGIVE_FAST)};
#undef OGIVE_FAST
  return kFast[activation];
}

// Whether it is made of polynomial pieces, and so has no hard cases.
inline bool is_piecewise(ogive_activation activation) {
#define OGIVE_PIECEWISE(number, NAME, name, Class) \
  std::is_base_of_v<scalar::PiecewiseActivation<scalar::Floats>, scalar::Class<scalar::Floats>>,
  constexpr bool kPiecewise[] = {OGIVE_ACTIVATIONS(OGIVE_PIECEWISE)};
#undef OGIVE_PIECEWISE
  return kPiecewise[activation];
}

constexpr int order_of(Function function) {
  if (function == kSecond) return 2;
  return function == kFirst || function == kFastFirst ? 1 : 0;
}

// Derivatives change sign where |x| is at most this. A small beta stretches swish along x.
inline double bend_of(ogive_activation activation, double parameter) {
  return activation == OGIVE_SWISH ? 4 / std::min(parameter, 1.0) : 4;
}

// What an error is counted in: ULP of the true result in T, or for the fast mode an absolute unit.
// Within the bend, a derivative's unit is no finer than the contract's floor.
template <class T>
inline double error_unit(Function function, double x, double truth, double bend) {
  if (function == kFastValue) return std::max(1.0, std::fabs(x));
  if (function == kFastFirst) return 1;
  constexpr double kEpsilon = std::numeric_limits<T>::epsilon();
  const auto binade =
      scalar::bit_cast<double>(scalar::bit_cast<std::uint64_t>(truth) & 0x7FFULL << 52);
  const double ulp = std::max<double>(binade, std::numeric_limits<T>::min()) * kEpsilon;
  return std::max(ulp, function != kValue && std::fabs(x) <= bend ? kEpsilon / 4 : 0);
}

template <class T>
constexpr double error_bound(Function function) {
  if (function == kFastValue) return 2e-7;
  if (function == kFastFirst) return 1e-6;
  if (function == kValue) return sizeof(T) == 4 ? 3.5 : 4;
  return 8;
}

// The error of y, in that unit. A wrong NaN or infinity counts as infinite.
template <class T, class Real>
double error_of(Function function, T x, T y, const Real& truth, double bend = 4) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) && std::isnan(y) ? 0 : kWrong;
  const auto rounded = static_cast<T>(truth);
  if (std::isinf(rounded) || std::isinf(y)) return y == rounded ? 0 : kWrong;
  const double unit =
      error_unit<T>(function, std::isinf(x) ? 2 * bend : x, static_cast<double>(truth), bend);
  return std::fabs(static_cast<double>((Real(y) - truth) / unit));
}

}  // namespace ogive::oracle
