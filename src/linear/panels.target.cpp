#include "linear/panels.hpp"

#include "cpu/activate.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

constexpr int kCount = Floats::kCount;
constexpr int kPiece = kTileCount<Floats>;

}  // namespace

void fill_panels(const Matrix& bias, std::int64_t count, const Packed& sums) {
  const Panels to(sums);
  for_each_piece({0, count}, kPiece, [&](std::int64_t first, int length) OGIVE_LAMBDA {
    float values[kPiece] = {};
    widen_rows(bias.part(0, bias.rows, first, length), values, 0);
    const std::int64_t padded = round_up(length, kLine);
    for (int panel = 0; panel < to.count(); ++panel) {
      float* next = to.at(panel, first);
      const std::int64_t width = to.width(panel);
      for (std::int64_t i = 0; i < padded; ++i, next += width) {
        const Floats value = values[i];
        OGIVE_UNROLL
        for (int v = 0; v < kPanelVectors; ++v) {
          if (v * kCount < width) value.store(next + v * kCount);
        }
      }
    }
  });
}

void activate_panels(const Formula& formula, const Packed& x, const Packed& sums,
                     std::int64_t count) {
  const Panels inputs(x);
  const Panels results(sums);
  for (int panel = 0; panel < results.count(); ++panel) {
    float* const result = results.at(panel, 0);
    activate(formula, inputs.at(panel, 0), result, result, count * results.width(panel));
  }
}

void store_panels(const Packed& sums, const Rows& y) {
  const Panels from(sums);
  alignas(kLineBytes) float rows[kCount * kPiece];
  const auto store = [&](int panel, std::int64_t lane, std::int64_t token, std::int64_t col,
                         int count) OGIVE_LAMBDA {
    const std::int64_t width = from.width(panel);
    for (int done = 0; done < count; done += kCount) {
      const float* const first = from.at(panel, col + done) + lane;
      Floats square[kCount];
      OGIVE_UNROLL
      for (int i = 0; i < kCount; ++i) square[i] = Floats::load(first + i * width);
      transpose(square);
      OGIVE_UNROLL
      for (int i = 0; i < kCount; ++i) square[i].store(rows + i * kPiece + done);
    }
    store_rows({rows, kCount, kPiece}, y.part(token, lesser(kCount, y.rows - token), col, count));
  };
  for_each_register(from, y.cols, store);
}

}  // namespace ogive::OGIVE_TARGET
