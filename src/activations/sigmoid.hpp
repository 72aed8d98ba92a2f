// sigmoid(x) = 1 / (1 + exp(-x))
#pragma once

#include "activations/activation.hpp"
#include "math/logistic.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct Sigmoid : Activation<V>, LogisticCurve<V> {
  static constexpr float kHardest[] = {-16.635704F, 16.6428661F, 74.3441925F};

  template <class R>
  static R definition(R x, double /*parameter*/) {
    return logistic(x);
  }

  OGIVE_INLINE Sigmoid() : LogisticCurve<V>(1, 1) {}

  [[nodiscard]] OGIVE_INLINE Unrounded<V> value(V x) const { return this->at(x).value(x); }
};

}  // namespace ogive::OGIVE_TARGET
