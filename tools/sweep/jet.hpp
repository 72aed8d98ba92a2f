// A number that carries its first two derivatives, over double or an MPFR type.
#pragma once

#include <cmath>

namespace ogive::oracle {

template <class Real>
struct Jet {
  Real value, first = 0, second = 0;

  explicit Jet(Real constant) : value(constant) {}
  Jet(Real value, Real first, Real second) : value(value), first(first), second(second) {}

  static Jet pi() {
    using std::acos;
    return Jet(acos(Real(-1)));
  }

  // g(this), given g and its derivatives at `value`.
  [[nodiscard]] Jet through(const Real& g, const Real& dg, const Real& ddg) const {
    return {g, dg * first, ddg * first * first + dg * second};
  }

  friend bool positive(const Jet& a) { return a.value > 0; }

  friend Jet operator-(const Jet& a) { return {-a.value, -a.first, -a.second}; }
  friend Jet operator+(const Jet& a, const Jet& b) {
    return {a.value + b.value, a.first + b.first, a.second + b.second};
  }
  friend Jet operator-(const Jet& a, const Jet& b) { return a + -b; }
  friend Jet operator*(const Jet& a, const Jet& b) {
    return {a.value * b.value, a.first * b.value + a.value * b.first,
            a.second * b.value + 2 * a.first * b.first + a.value * b.second};
  }
  friend Jet operator/(const Jet& a, const Jet& b) {
    const Real r = 1 / b.value;
    return a * b.through(r, -r * r, 2 * r * r * r);
  }

  friend Jet sqrt(const Jet& a) {
    using std::sqrt;
    const Real root = sqrt(a.value);
    return a.through(root, 1 / (2 * root), -1 / (4 * root * a.value));
  }
  friend Jet expm1(const Jet& a) {
    using std::exp, std::expm1;
    return a.through(expm1(a.value), exp(a.value), exp(a.value));
  }
  friend Jet erfc(const Jet& a) {
    using std::erfc, std::exp, std::sqrt;
    const Real slope = -2 / sqrt(pi().value) * exp(-a.value * a.value);
    return a.through(erfc(a.value), slope, -2 * a.value * slope);
  }
  friend Jet tanh(const Jet& a) {
    using std::cosh, std::tanh;
    const Real slope = 1 / cosh(a.value) / cosh(a.value);
    return a.through(tanh(a.value), slope, -2 * tanh(a.value) * slope);
  }
  friend Jet logistic(const Jet& a) {
    using std::exp, std::tanh;
    const Real sigma = 1 / (1 + exp(-a.value));
    const Real slope = sigma / (1 + exp(a.value));
    return a.through(sigma, slope, -slope * tanh(a.value / 2));
  }
  // ln(1 + exp(a))
  friend Jet softplus(const Jet& a) {
    using std::exp, std::log1p;
    const Real sum = a.value > 0 ? a.value + log1p(exp(-a.value)) : log1p(exp(a.value));
    const Jet sigma = logistic(Jet(a.value, 1, 0));
    return a.through(sum, sigma.value, sigma.first);
  }
};

}  // namespace ogive::oracle
