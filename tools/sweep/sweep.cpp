#include "sweep/sweep.hpp"

#include <bit>
#include <vector>

#include "sweep/blocks.hpp"

namespace ogive::oracle {
namespace {

class Sweeper {
 public:
  Sweeper(ogive_activation activation, double parameter, const Subject& subject)
      : activation_(activation),
        parameter_(parameter),
        bend_(bend_of(activation, parameter)),
        subject_(subject) {}

  void visit(std::uint64_t first, std::uint64_t end, std::uint32_t stride) {
    while (first < end) {
      const auto count = std::min<std::uint64_t>(kBlock, (end - first + stride - 1) / stride);
      x_.resize(count);
      for (std::uint32_t i = 0; i < count; ++i) {
        x_[i] = std::bit_cast<float>(static_cast<std::uint32_t>(first) + i * stride);
      }
      check_block(stride == 1);
      first += count * stride;
      result.visited += count;
    }
  }

  Sweep result;

 private:
  void check_block(bool adjacent) {
    y_.resize(x_.size());
    for (auto& column : truth_) column.resize(x_.size());
    // Some definitions change at zero.
    const bool smooth = adjacent && std::isfinite(x_.front()) && x_.front() != 0;
    if (!smooth || !(interpolate<2>() || interpolate<6>() || interpolate<14>())) consult_oracle();
    check<kValue>();
    check<kFirst>();
    check<kSecond>();
    if (!has_fast_mode(activation_)) return;
    check<kFastValue>();
    check<kFastFirst>();
  }

  template <int kNodes>
  bool interpolate() {
    const Interpolant<kNodes> curve(
        x_, bend_, [&](double x) { return truth<double>(activation_, x, parameter_); });
    for (int order = 0; curve.holds && order < 3; ++order) {
      std::transform(x_.begin(), x_.end(), truth_[order].begin(),
                     [=](float x) { return curve.at(order, x); });
    }
    return curve.holds;
  }

  void consult_oracle() {
    for (std::size_t i = 0; i < x_.size(); ++i) {
      std::array<double, 3> exact = {NAN, NAN, NAN};
      if (!std::isnan(x_[i])) exact = truth<double>(activation_, x_[i], parameter_);
      for (int order = 0; order < 3; ++order) truth_[order][i] = exact[order];
    }
  }

  template <Function kFunction>
  void check() {
    subject_(kFunction, x_, y_);
    const std::vector<double>& exact = truth_[order_of(kFunction)];
    Worst& worst = result.worst[kFunction];
    // A pass that the compiler vectorises says whether anything here needs a closer look.
    std::uint64_t suspects = 0;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      const double room = worst.error * error_unit<float>(kFunction, x_[i], exact[i], bend_);
      suspects |= std::bit_cast<std::uint64_t>(std::fabs(y_[i] - exact[i]) <= room ? 0.0 : 1.0);
    }
    if (!std::isfinite(x_.front())) suspects = 1;
    for (std::size_t i = 0; suspects != 0 && i < x_.size(); ++i) {
      const double error = error_of(kFunction, x_[i], y_[i], exact[i], bend_);
      if (error > worst.error) worst = {error, x_[i]};
    }
  }

  ogive_activation activation_;
  double parameter_, bend_;
  const Subject& subject_;
  std::vector<float> x_, y_;
  std::vector<double> truth_[3];
};

}  // namespace

Sweep sweep(ogive_activation activation, double parameter, std::uint32_t stride,
            const Subject& subject) {
  std::array<Sweep, kShares> shares;
  for_each_share([&](std::int64_t share, std::uint64_t first, std::uint64_t end) {
    Sweeper sweeper(activation, parameter, subject);
    sweeper.visit((first + stride - 1) / stride * stride, end, stride);
    shares.at(share) = sweeper.result;
  });
  Sweep all;
  for (const Sweep& share : shares) {
    all.visited += share.visited;
    for (int f = 0; f < kSweptFunctions; ++f) {
      if (share.worst[f].error > all.worst[f].error) all.worst[f] = share.worst[f];
    }
  }
  return all;
}

}  // namespace ogive::oracle
