// Every element-wise form, forward and backward, as one sequence of steps over blocks of elements.
//
// A backend supplies the Machine. On a CPU a block is a tile in L1, and on a GPU a few registers.
//
//   V, Block                     the lane type, and a block of its numbers
//   load(slot)                   an input, widened and scaled
//   map(f, blocks...)            f of the blocks, lane by lane
//   activate<derivative>(x, by)  the activation or its derivative, times `by` if that is present
//   uniform()                    each element's random number, between 0 and 1
//   multiply(a, b)               optionally, a quicker way to map `product`
#pragma once

#include "activations/leaky_relu.hpp"
#include "core/job.hpp"
#include "math/normal.hpp"
#include "patterns/gate.hpp"

namespace ogive::OGIVE_TARGET {

template <class Block>
struct Factor {
  bool present = false;
  Block block = {};
};

// None of these is an input itself, so the backend can store them in any order, in place.
template <class Block>
struct Results {
  Block y = {}, x_grad = {}, up_grad = {}, slope_grad = {};

  // What this block adds to one of the sums over rows.
  [[nodiscard]] OGIVE_INLINE const Block& terms(int sum) const {
    if (sum == kBiasGrad) return x_grad;
    return sum == kUpBiasGrad ? up_grad : slope_grad;
  }
};

template <class Machine, class Block, class V = typename Machine::V>
OGIVE_INLINE Block times(Machine& machine, const Block& block, const Factor<Block>& by) {
  if (!by.present) return block;
  if constexpr (requires { machine.multiply(block, block); }) {
    return machine.multiply(block, by.block);
  } else {
    return machine.map([](V a, V b) OGIVE_LAMBDA { return product(a, b); }, block, by.block);
  }
}

// F is Formula, or a stand-in for it.
template <class Machine, class F>
class Pattern {
  using V = typename Machine::V;
  using Block = typename Machine::Block;

 public:
  OGIVE_INLINE Pattern(Machine& machine, const F& formula)
      : m_(machine), f_(formula), x_(biased(kX, kBias)), gate_(x_) {
    if (f_.has(kUp)) prepare_gated();
    if (f_.has(kSlope)) slope_ = m_.load(kSlope);
    if (f_.stochastic) draw_slope();
  }

  OGIVE_INLINE Results<Block> results() {
    Results<Block> r;
    if (f_.backward()) {
      differentiate(r);
    } else {
      const Block value = activate<false>(factor_);
      r.y = times(value, draw_keep());
    }
    return r;
  }

 private:
  OGIVE_INLINE Block biased(Slot slot, Slot bias) {
    const Block block = m_.load(slot);
    if (!f_.has(bias)) return block;
    return m_.map([](V a, V b) OGIVE_LAMBDA { return a + b; }, block, m_.load(bias));
  }

  OGIVE_INLINE Block times(const Block& block, const Factor<Block>& by) {
    return OGIVE_TARGET::times(m_, block, by);
  }

  OGIVE_INLINE void prepare_gated() {
    up_ = biased(kUp, kUpBias);
    factor_ = {true, up_};
    if (f_.limit != 0) {
      const V limit = f_.limit;
      gate_ = m_.map([=](V x) OGIVE_LAMBDA { return limit_gate(x, limit); }, x_);
      factor_.block = m_.map([=](V up) OGIVE_LAMBDA { return limit_up(up, limit); }, up_);
    }
    if (f_.up_offset != 0) {
      const V offset = f_.up_offset;
      factor_.block = m_.map([=](V up) OGIVE_LAMBDA { return up + offset; }, factor_.block);
    }
  }

  OGIVE_INLINE void draw_slope() {
    const auto bernoulli = [](V u, V x) OGIVE_LAMBDA {
      return select(u < normal_cdf(x), V(1.0), select(is_number(x), V(0.0), x));
    };
    slope_ = m_.map(bernoulli, m_.uniform(), gate_);
  }

  // Dropout's 0 or 1 / (1 - rate).
  OGIVE_INLINE Factor<Block> draw_keep() {
    if (!f_.random() || f_.stochastic) return {};
    const V rate = f_.dropout;
    const V scale = f_.keep_scale;
    const auto keep = [=](V u) OGIVE_LAMBDA { return select(u < rate, V(0.0), scale); };
    return {true, m_.map(keep, m_.uniform())};
  }

  template <bool kDerivative>
  OGIVE_INLINE Block activate(const Factor<Block>& by) {
    if (f_.stochastic) return times(times(slope_, {!kDerivative, gate_}), by);
    if (!f_.has(kSlope)) return m_.template activate<kDerivative>(gate_, by);
    const auto prelu = [=](V x, V slope) OGIVE_LAMBDA {
      return kDerivative ? LeakyRelu<V>(slope).first(x) : LeakyRelu<V>(slope).value(x);
    };
    return times(m_.map(prelu, gate_, slope_), by);
  }

  OGIVE_INLINE void differentiate(Results<Block>& r) {
    Block value = {};
    if (f_.has(kY) || f_.has(kUp)) value = activate<false>({});
    const Factor<Block> keep = draw_keep();
    if (f_.has(kY)) r.y = times(times(value, factor_), keep);
    Factor<Block> grad = keep;
    if (f_.has(kGrad)) grad = {true, times(m_.load(kGrad), keep)};
    // The derivative is bounded, so multiplying by it first cannot overflow early.
    if (f_.has(kUp)) {
      r.x_grad = times(activate<true>(factor_), grad);
      r.up_grad = times(value, grad);
    } else {
      r.x_grad = activate<true>(grad);
    }
    if (f_.limit != 0) {
      const V limit = f_.limit;
      r.x_grad =
          m_.map([=](V g, V x) OGIVE_LAMBDA { return limit_gradient(g, x, limit); }, r.x_grad, x_);
      r.up_grad = m_.map([=](V g, V up) OGIVE_LAMBDA { return limit_gradient(g, abs(up), limit); },
                         r.up_grad, up_);
    }
    if (f_.has(kSlopeGrad)) {
      const Block left = m_.map([](V x) OGIVE_LAMBDA { return min(0.0, x); }, gate_);
      r.slope_grad = times(times(left, factor_), grad);
    }
  }

  Machine& m_;
  const F& f_;
  Block x_, gate_;        // before and after the limit
  Block up_ = {};         // before the limit
  Factor<Block> factor_;  // `up` as it multiplies the activation
  Block slope_ = {};      // PReLU's, or the 0 or 1 of the stochastic map
};

// The most blocks that one Pattern asks its machine for.
inline constexpr int kMaxBlocks = 27;

}  // namespace ogive::OGIVE_TARGET
