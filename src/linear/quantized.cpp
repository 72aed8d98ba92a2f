#include "linear/quantized.hpp"

#include <cmath>
#include <cstring>

#include "linear/rotation.hpp"
#include "linear/schedule.hpp"

namespace ogive::cpu::linear {
namespace {

#define OGIVE_CONVERTER(target) &target::kWeightConverter,
constexpr const WeightConverter* kConverters[] = {OGIVE_CPU_TARGETS(OGIVE_CONVERTER)};

// Fewer weights than this take less time than handing them to another thread.
constexpr std::int64_t kGrain = 1 << 14;

// The first of a block's outputs that is damaged, or -1.
int find_damage(const std::byte* block, int depth) {
  float scales[kLine];
  std::int32_t sums[kLine];
  std::memcpy(scales, block + kScalesOffset, sizeof scales);
  std::memcpy(sums, block + kSumsOffset, sizeof sums);
  // A whole row of codes at a time, which the compiler vectorises.
  constexpr int kRow = kLine * kQuad;
  std::int16_t totals[kRow] = {};
  std::int16_t least[kRow] = {};
  const auto* codes = reinterpret_cast<const std::int8_t*>(block + kCodesOffset);
  for (int input = 0; input < depth; input += kQuad, codes += kRow) {
    for (int i = 0; i < kRow; ++i) {
      totals[i] = static_cast<std::int16_t>(totals[i] + codes[i]);
      least[i] = std::min<std::int16_t>(least[i], codes[i]);
    }
  }
  for (int output = 0; output < kLine; ++output) {
    bool sound = scales[output] >= 0 && std::isfinite(scales[output]);
    std::int32_t sum = 0;
    for (int i = output * kQuad; i < (output + 1) * kQuad; ++i) {
      sum += totals[i];
      sound = sound && least[i] >= -kLargestCode;
    }
    if (!sound || sum != sums[output]) return output;
  }
  return -1;
}

}  // namespace

std::int64_t find_non_finite(const Backend& backend, const Matrix& weight) {
  return kConverters[backend.target]->find_non_finite(weight);
}

void quantize(const Backend& backend, const Matrix& weight, std::byte* stored,
              const ogive_executor* executor) {
  const QuantizedHeader header = {.inputs = weight.rows, .outputs = weight.cols};
  std::memcpy(stored, &header, sizeof header);
  if (weight.rows == 0) return;
  const std::int64_t parts =
      std::clamp<std::int64_t>(weight.rows * weight.cols / kGrain, 1, count_threads(executor));
  in_parallel(executor, parts, [&](std::int64_t part) {
    const Range mine = share(divide_up(weight.cols, kLine), 1, {part, parts});
    for (std::int64_t panel = mine.begin; panel < mine.end; ++panel) {
      kConverters[backend.target]->quantize_panel(weight, panel, stored);
    }
  });
}

void dequantize(const Backend& backend, const std::byte* stored, const Matrix& weight) {
  for (std::int64_t output = 0; weight.rows != 0 && output < weight.cols; ++output) {
    kConverters[backend.target]->dequantize_output(stored, output, weight);
  }
}

std::int64_t find_damage(const Matrix& quantized) {
  const QuantizedLayout layout(quantized.rows, quantized.cols);
  for (std::int64_t panel = 0; layout.groups() != 0 && panel < layout.panels(); ++panel) {
    for (std::int64_t group = 0; group < layout.groups(); ++group) {
      const int output =
          find_damage(quantized.data + layout.block(panel, group), layout.depth(group));
      if (output >= 0) return panel * kLine + output;
    }
  }
  return -1;
}

}  // namespace ogive::cpu::linear
