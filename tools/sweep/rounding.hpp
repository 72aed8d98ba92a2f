// The correctly rounded float32 value of an activation, from its textbook definition.
#pragma once

#include <mpreal.h>

#include "patterns/hard_case.hpp"
#include "sweep/oracle.hpp"

namespace ogive::oracle {

class Rounder {
 public:
  struct Verdict {
    float y;
    bool by_mpfr = false;
    bool hard = false;  // whether x makes a HardCase
  };

  Rounder(ogive_activation activation, double parameter)
      : activation_(activation),
        parameter_(parameter),
        at_zero_(truth<double>(activation, 0, parameter)) {}

  // Takes double's word where that is far from a tie, and MPFR's elsewhere.
  Verdict operator()(float x) const {
    if (std::isnan(x)) return {x};
    if (std::fabs(x) < kTinyInput && at_zero_[0] == 0 && at_zero_[1] == 0.5 && at_zero_[2] > 0) {
      // By Taylor's theorem the value is just above x / 2, which is a tie for millions of inputs.
      return {static_cast<float>(x / 2.0 + std::fabs(x) * 0x1p-40)};
    }
    const double y = truth<double>(activation_, x, parameter_)[0];
    constexpr double kMargin = 8 * kDoubleTruthError;
    if (static_cast<float>(y * (1 - kMargin)) == static_cast<float>(y * (1 + kMargin))) {
      return {static_cast<float>(y)};
    }
    mpfr::mpreal::set_default_prec(kDigits);
    const mpfr::mpreal exact = truth<mpfr::mpreal>(activation_, x, parameter_)[0];
    const auto near_tie = [&](double ratio) {
      return (exact - exact * ratio).toFloat() != (exact + exact * ratio).toFloat();
    };
    // Polynomial pieces are computed exactly, and can lie on a tie.
    if (is_piecewise(activation_)) return {exact.toFloat(), true};
    if (near_tie(std::ldexp(1, 32 - kDigits))) throw std::logic_error("MPFR cannot decide a tie");
    return {exact.toFloat(), true, near_tie(kWideError)};
  }

 private:
  static constexpr int kDigits = 256;

  ogive_activation activation_;
  double parameter_;
  std::array<double, 3> at_zero_;
};

}  // namespace ogive::oracle
