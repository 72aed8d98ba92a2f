// Every fused form against its formula, in double.
#include <gtest/gtest.h>
#include <mpreal.h>

#include <cmath>

#include "support/placement.hpp"
#include "sweep/oracle.hpp"

namespace ogive::testing {
namespace {

using Words = std::array<std::uint32_t, 4>;

Words philox(Words c, std::uint64_t key) {
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t p = c[0] * std::uint64_t{0xD2511F53};
    const std::uint64_t q = c[2] * std::uint64_t{0xCD9E8D57};
    c = {static_cast<std::uint32_t>(q >> 32 ^ c[1] ^ (key + round * 0x9E3779B9ULL)),
         static_cast<std::uint32_t>(q),
         static_cast<std::uint32_t>(p >> 32 ^ c[3] ^ ((key >> 32) + round * 0xBB67AE85ULL)),
         static_cast<std::uint32_t>(p)};
  }
  return c;
}

// The known answers that Philox's authors publish.
TEST(Reference, PhiloxGivesTheKnownAnswers) {
  EXPECT_EQ(philox({}, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

// A true value, and how far the contract lets it be off before the last rounding.
struct Bounded {
  double value = 0, slack = 0;
};

class Reference {
 public:
  explicit Reference(const Scenario& s) : s_(s), o_(s.options), wide_(o_.order == 2) {
    for (int slot = 0; slot < kBiasGrad; ++slot) {
      wide_ |= s.has(slot) && s.operand[slot]->format.dtype == OGIVE_FLOAT64;
    }
    exact_ = !s.has(kXGrad) && !s.has(kUp) && !s.has(kBias) && !s.has(kSlope) && !s.has(kScales) &&
             o_.dropout == 0 && o_.stochastic == 0 && size(kX) <= size(kY) && size(kY) <= 2;
    for (int slot = kY; slot < kScales; ++slot) results[slot].resize(s.count_of(slot));
    for (std::int64_t i = 0; i < s.count_of(kX); ++i) compute(i, i % s.shape.back());
  }

  std::array<std::vector<Bounded>, kSlotCount> results;

 private:
  [[nodiscard]] int size(int slot) const { return size_of(s_.operand[slot]->format.dtype); }
  [[nodiscard]] double unit() const { return wide_ ? 0x1p-52 : 0x1p-23; }
  [[nodiscard]] double least() const { return wide_ ? 0x1p-1074 : 0x1p-149; }
  [[nodiscard]] double round(double x) const { return wide_ || exact_ ? x : static_cast<float>(x); }
  [[nodiscard]] double input(int slot, std::int64_t i, double absent) const {
    if (!s_.has(slot)) return absent;
    return round(decode(s_.operand[slot]->format, s_.operand[slot]->codes[i]));
  }
  [[nodiscard]] double add(double a, double b) const { return round(a + b); }
  [[nodiscard]] Bounded times(Bounded a, double b) const {
    return {a.value * b, (a.slack + unit() * std::fabs(a.value)) * std::fabs(b) + least()};
  }

  [[nodiscard]] double uniform(std::uint64_t i) const {
    const Words counter = {static_cast<std::uint32_t>(i / 4), 0,
                           static_cast<std::uint32_t>(o_.offset),
                           static_cast<std::uint32_t>(o_.offset >> 32)};
    return ((philox(counter, o_.seed)[i % 4] >> 9) + 0.5) * 0x1p-23;
  }

  [[nodiscard]] std::array<double, 3> truth(double x, double parameter) const {
    if (!wide_) return oracle::truth<double>(s_.activation, x, parameter);
    mpfr::mpreal::set_default_prec(96);
    const auto f = oracle::truth<mpfr::mpreal>(s_.activation, x, parameter);
    return {f[0].toDouble(), f[1].toDouble(), f[2].toDouble()};
  }

  // The activation and its derivative.
  [[nodiscard]] std::pair<Bounded, Bounded> activate(double x, std::int64_t i,
                                                     std::int64_t col) const {
    const double fallback =
        o_.has_parameter != 0 ? o_.parameter : parameter_of(s_.activation).fallback;
    auto f = truth(x, input(kSlope, col, fallback));
    if (o_.stochastic != 0) {
      const double m = uniform(i) < std::erfc(-x / std::sqrt(2.0)) / 2 ? 1 : 0;
      f = {x * m, m, 0};
    }
    const bool bends = std::fabs(x) <= oracle::bend_of(s_.activation, fallback);
    const double slope = f[std::max(o_.order, 1)];
    return {{f[0], 4 * (unit() * std::fabs(f[0]) + least())},
            {slope, 8 * (unit() * std::fabs(slope) + least()) + (bends ? 2 * unit() : 0)}};
  }

  void compute(std::int64_t i, std::int64_t col) {
    const double limit = o_.limit != 0 ? o_.limit : INFINITY;
    const double x = add(input(kX, i, 0), input(kBias, col, 0));
    const double up = add(input(kUp, i, 1), input(kUpBias, col, 0));
    const double gate = std::min(x, limit);
    const double factor = add(std::clamp(up, -limit, limit), o_.up_offset);
    const double keep = uniform(i) < o_.dropout ? 0 : 1 / (1 - o_.dropout);
    const auto onward = [&](Bounded a) { return times(times(a, keep), input(kGrad, i, 1)); };
    const auto [value, slope] = activate(gate, i, col);
    results[kY][i] = times(times(value, factor), keep);
    results[kXGrad][i] = x > limit ? Bounded{} : onward(times(slope, factor));
    results[kUpGrad][i] = std::fabs(up) > limit ? Bounded{} : onward(value);
    const Bounded terms[] = {results[kXGrad][i], results[kUpGrad][i],
                             onward(times({std::min<double>(gate, 0)}, factor))};
    for (int k = 0; k < kSumCount; ++k) {
      Bounded& sum = results[kBiasGrad + k][col];
      sum.value += terms[k].value;
      sum.slack += terms[k].slack + 0x1p-53 * 32 * std::fabs(terms[k].value);
    }
  }

  const Scenario& s_;
  const ogive_options& o_;
  bool wide_, exact_;
};

bool is_within(const Format& format, Code code, Bounded expected) {
  // Dividing by a scale rounds once more.
  if (format.scale != 1) expected.slack += 0x1p-23 * std::fabs(expected.value);
  const double got = decode(format, code);
  return decode(format, encode(format, expected.value - expected.slack)) <= got &&
         got <= decode(format, encode(format, expected.value + expected.slack));
}

std::int64_t block_of(const Scenario& s, std::int64_t i) {
  const std::int64_t cols = s.shape.back();
  const std::int64_t within = s.options.scale_block == 0 ? 0 : i % cols / kScaleBlock;
  return i / cols * s.shape_of(kScales).back() + within;
}

// Each block's peak is to become the type's largest value.
std::vector<Bounded> expected_scales(const Scenario& s, const std::vector<Bounded>& y) {
  const double largest = decode(s.operand[kY]->format, encode(s.operand[kY]->format, 1e30));
  std::vector<Bounded> scales(s.count_of(kScales));
  for (std::size_t i = 0; i < y.size(); ++i) {
    Bounded& scale = scales[block_of(s, static_cast<std::int64_t>(i))];
    scale.value = std::max(scale.value, std::fabs(y[i].value) / largest);
    scale.slack = std::max(scale.slack, y[i].slack / largest);
  }
  return scales;
}

TEST(Fused, FollowsTheFormula) {
  for (int seed = 0; seed < 1500; ++seed) {
    const Scenario s = random_scenario(seed, Inputs::kOrdinary, seed % 100 == 0 ? 20'000 : 300);
    SCOPED_TRACE(std::to_string(seed) + ": " + s.describe());
    const Outcome got = outcome_of(s);
    auto expected = Reference(s).results;
    if (s.has(kScales)) expected[kScales] = expected_scales(s, expected[kY]);
    for (int slot = kY; slot < kSlotCount; ++slot) {
      for (std::int64_t i = 0; i < std::ssize(got[slot]); ++i) {
        Format format = s.operand[slot]->format;
        if (slot == kY && s.has(kScales)) {
          format.scale = static_cast<float>(decode({}, got[kScales][block_of(s, i)]));
        }
        const Bounded wanted = expected[slot][i];
        if (slot == kScales && wanted.value < 0x1p-126) {  // then any usable scale
          const double scale = decode(format, got[slot][i]);
          ASSERT_TRUE(scale >= 0x1p-126 && scale <= 1) << scale;
          continue;
        }
        ASSERT_TRUE(is_within(format, got[slot][i], wanted))
            << "slot " << slot << " at " << i << " is " << decode(format, got[slot][i]) << ", not "
            << wanted.value;
      }
    }
  }
}

TEST(Fused, FiniteInputsNeverGiveNan) {
  for (int seed = 0; seed < 1500; ++seed) {
    const Scenario s = random_scenario(seed, Inputs::kFinite, 600);
    const Outcome got = outcome_of(s);
    for (int slot = kY; slot < kSlotCount; ++slot) {
      if ((kSumSlots >> slot & 1U) != 0) continue;  // terms that overflowed can be of both signs
      for (const Code code : got[slot]) {
        ASSERT_FALSE(std::isnan(decode(s.operand[slot]->format, code)))
            << seed << ", slot " << slot << ": " << s.describe();
      }
    }
  }
}

TEST(Fused, NanAlwaysGivesNan) {
  for (int seed = 0; seed < 500; ++seed) {
    Scenario s = random_scenario(seed, Inputs::kOrdinary, 100);
    Values& x = *s.operand[kX];
    if (x.format.dtype >= OGIVE_INT8) continue;
    std::ranges::fill(x.codes, encode(x.format, NAN));
    const Outcome got = outcome_of(s);
    for (const Slot slot : {kY, kXGrad}) {
      if (!s.has(slot)) continue;
      const Format& format = s.operand[slot]->format;
      ASSERT_EQ(got[slot], Codes(x.codes.size(), canonical(format.dtype, encode(format, NAN))))
          << seed << ", slot " << slot << ": " << s.describe();
    }
  }
}

TEST(Fused, EmptyCallsWriteZeroSumsAndUsableScales) {
  for (int seed = 0; seed < 300; ++seed) {
    Scenario s = random_scenario(seed, Inputs::kOrdinary, 200);
    if (seed % 2 == 0) s.shape.back() = 0;
    if (seed % 2 == 1) s.shape.insert(s.shape.begin(), 0);
    const Outcome got = outcome_of(s);
    for (int slot = kY; slot < kSlotCount; ++slot) {
      if (!s.has(slot)) continue;
      const Code code = encode(s.operand[slot]->format, slot == kScales ? 1 : 0);
      ASSERT_EQ(got[slot], Codes(s.count_of(slot), code)) << seed << ": " << s.describe();
    }
  }
}

}  // namespace
}  // namespace ogive::testing
