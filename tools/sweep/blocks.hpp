// Visiting all 2^32 float32 inputs a block at a time, at a cost that allows it.
#pragma once

#include <numbers>

#include "sweep/oracle.hpp"

namespace ogive::oracle {

inline constexpr int kBlock = 1 << 14;  // adjacent inputs, never across a binade

// The oracle is slow, and a full sweep has four billion inputs. So across
// a block it is interpolated, wherever checks between the nodes find that good to 2^-14 ULP.
template <int kNodes, int kOrders = 3>
class Interpolant {
 public:
  template <class Oracle>
  Interpolant(std::span<const float> x, double bend, Oracle oracle) {
    const double middle = (double{x.front()} + x.back()) / 2;
    const double reach = (double{x.back()} - x.front()) / 2;
    const auto point = [&](double i) {
      return middle + reach * std::cos(std::numbers::pi * i / kNodes);
    };
    std::array<double, 3> differences[kNodes];
    for (int i = 0; i < kNodes; ++i) differences[i] = oracle(nodes_[i] = point(i + 0.5));
    for (int order = 0; order < kOrders; ++order) {
      for (int level = 0; level < kNodes; ++level) {
        newton_[order][level] = differences[level][order];
        for (int i = kNodes - 1; i > level; --i) {
          differences[i][order] = (differences[i][order] - differences[i - 1][order]) /
                                  (nodes_[i] - nodes_[i - level - 1]);
        }
      }
    }
    for (int i = 0; i <= kNodes; ++i) {
      const std::array<double, 3> exact = oracle(point(i));
      for (int order = 0; order < kOrders; ++order) {
        const double unit = error_unit<float>(Function(order), point(i), exact[order], bend);
        holds &= std::fabs(at(order, point(i)) - exact[order]) <= 0x1p-14 * unit;
      }
    }
  }

  [[nodiscard]] double at(int order, double x) const {
    double sum = newton_[order][kNodes - 1];
    for (int i = kNodes - 2; i >= 0; --i) sum = sum * (x - nodes_[i]) + newton_[order][i];
    return sum;
  }

  bool holds = true;

 private:
  double nodes_[kNodes];
  double newton_[kOrders][kNodes];
};

inline constexpr int kShares = 32;

// Calls visit(share, first, end) for each share of the bit patterns, on the pool's threads.
template <class Visit>
void for_each_share(Visit visit) {
  const auto task = [](void* argument, std::int64_t share) {
    constexpr std::uint64_t kLength = (std::uint64_t{1} << 32) / kShares;
    (*static_cast<Visit*>(argument))(share, share * kLength, (share + 1) * kLength);
  };
  const ogive_executor* pool = ogive_thread_pool();
  pool->run(pool->context, kShares, task, &visit);
}

}  // namespace ogive::oracle
