// Checks that `precise` is correctly rounded on all 2^32 inputs, or finds the hard cases for it.
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <string_view>

#include "sweep/apply.hpp"
#include "sweep/blocks.hpp"
#include "sweep/rounding.hpp"

namespace {

using namespace ogive;
using namespace ogive::oracle;

constexpr const char* kUsage =
    "usage: ogive-sweep-precise [ACTIVATION...]\n"
    "       ogive-sweep-precise --hard-cases\n"
    "Checks every float32 input of the activations (default: all), and exits with 1 if a value is\n"
    "not correctly rounded. --hard-cases prints src/patterns/generated/hard_cases.hpp instead.\n";

struct Findings {
  std::uint64_t visited = 0, by_mpfr = 0, wrong = 0;
  std::vector<HardCase> hard;

  Findings& operator+=(const Findings& other) {
    visited += other.visited;
    by_mpfr += other.by_mpfr;
    wrong += other.wrong;
    hard.insert(hard.end(), other.hard.begin(), other.hard.end());
    return *this;
  }
};

class Checker {
 public:
  Checker(ogive_activation activation, bool runs_library)
      : activation_(activation),
        parameter_(parameter_of(activation).fallback),
        runs_library_(runs_library),
        rounder_(activation, parameter_) {}

  void visit(std::uint32_t first) {
    for (std::uint32_t i = 0; i < kBlock; ++i) x_[i] = std::bit_cast<float>(first + i);
    // Some definitions change at zero.
    const bool smooth = std::isfinite(x_.front()) && x_.front() != 0;
    if (!smooth || !(bracket<2>() || bracket<4>() || bracket<6>() || bracket<14>())) {
      std::ranges::fill(below_, NAN);
    }
    if (runs_library_) {
      apply(call_of(activation_), kPreciseValue, OGIVE_FLOAT32, x_.data(), y_.data(), kBlock);
    }
    const std::vector<float>& y = runs_library_ ? y_ : below_;
    const auto is_settled = [&](int i) { return int{y[i] == below_[i]} & int{y[i] == above_[i]}; };
    // The compiler vectorises the first pass over each run.
    constexpr int kRun = 128;
    for (int start = 0; start < kBlock; start += kRun) {
      int settled = 0;
      for (int i = start; i < start + kRun; ++i) settled += is_settled(i);
      for (int i = start; settled != kRun && i < start + kRun; ++i) {
        if (is_settled(i) == 0) judge(x_[i], y_[i]);
      }
    }
    findings.visited += kBlock;
  }

  Findings findings;

 private:
  // Rounds both ends of an interval around the interpolated value, four times as wide as its error.
  template <int kNodes>
  bool bracket() {
    const Interpolant<kNodes, 1> curve(
        x_, 0, [&](double x) { return truth<double>(activation_, x, parameter_); });
    if (!curve.holds) return false;
    for (int i = 0; i < kBlock; ++i) {
      const double y = curve.at(0, x_[i]);
      const double room = 0x1p-12 * error_unit<float>(kValue, x_[i], y, 0);
      below_[i] = static_cast<float>(y - room);
      above_[i] = static_cast<float>(y + room);
    }
    return true;
  }

  void judge(float x, float y) {
    const Rounder::Verdict verdict = rounder_(x);
    findings.by_mpfr += static_cast<int>(verdict.by_mpfr);
    if (verdict.hard) findings.hard.push_back({x, verdict.y});
    if (!runs_library_ || y == verdict.y || (std::isnan(y) && std::isnan(verdict.y))) return;
    if (findings.wrong++ == 0) std::fprintf(stderr, "%a gives %a, not %a\n", x, y, verdict.y);
  }

  ogive_activation activation_;
  double parameter_;
  bool runs_library_;
  Rounder rounder_;
  std::vector<float> x_ = std::vector<float>(kBlock), y_ = x_, below_ = x_, above_ = x_;
};

Findings sweep(ogive_activation activation, bool runs_library) {
  std::array<Findings, kShares> shares;
  for_each_share([&](std::int64_t share, std::uint64_t first, std::uint64_t end) {
    Checker checker(activation, runs_library);
    for (; first < end; first += kBlock) checker.visit(static_cast<std::uint32_t>(first));
    shares.at(share) = checker.findings;
  });
  Findings all;
  for (const Findings& share : shares) all += share;
  if (all.visited != std::uint64_t{1} << 32) throw std::logic_error("the sweep missed inputs");
  return all;
}

void print_hard_cases() {
  std::printf(
      "// Written by tools/sweep/precise.cpp. Run `make hard-cases`; do not edit.\n"
      "#pragma once\n\n#include \"patterns/hard_case.hpp\"\n\nnamespace ogive {\n\n"
      "// clang-format off\nOGIVE_CONSTANT HardCase kHardCases[] = {");
  std::vector<std::size_t> firsts = {0};
  for (const ogive_activation activation : named_activations({})) {
    const Findings found = is_piecewise(activation) ? Findings() : sweep(activation, false);
    if (!found.hard.empty()) std::printf("\n  // %s", ogive_activation_name(activation));
    for (std::size_t i = 0; i < found.hard.size(); ++i) {
      std::printf("%s {%aF, %aF},", i % 2 == 0 ? "\n " : "", found.hard[i].x, found.hard[i].y);
    }
    firsts.push_back(firsts.back() + found.hard.size());
  }
  std::printf("\n};\n\n// Activation i has those from entry i up to entry i + 1.\n");
  std::printf("OGIVE_CONSTANT int kFirstHardCase[OGIVE_ACTIVATION_COUNT + 1] = {");
  for (const std::size_t first : firsts) std::printf("%zu, ", first);
  std::printf("};\n// clang-format on\n\n}  // namespace ogive\n");
}

bool check(const std::vector<ogive_activation>& activations) {
  std::printf("| Activation | Decided by MPFR | Hard cases | Wrong |\n|---|--:|--:|--:|\n");
  bool kept = true;
  for (const ogive_activation activation : activations) {
    const Findings found = sweep(activation, true);
    std::printf("| `%s` | %" PRIu64 " | %zu | %" PRIu64 " |\n", ogive_activation_name(activation),
                found.by_mpfr, found.hard.size(), found.wrong);
    std::fflush(stdout);
    kept &= found.wrong == 0;
  }
  return kept;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2 || std::string_view(argv[1]) != "--hard-cases") {
      return check(named_activations({argv + 1, argv + argc})) ? 0 : 1;
    }
    print_hard_cases();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ogive-sweep-precise: %s\n%s", error.what(), kUsage);
    return 2;
  }
}
