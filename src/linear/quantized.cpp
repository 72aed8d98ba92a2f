#include "linear/quantized.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "linear/schedule.hpp"

namespace ogive::cpu::linear {
namespace {

struct WeightLoops {
  decltype(&scalar::find_non_finite) find_non_finite;
  decltype(&scalar::balance_group) balance_group;
  decltype(&scalar::quantize_panels) quantize_panels;
  decltype(&scalar::dequantize_output) dequantize_output;
  decltype(&scalar::find_damaged_output) find_damaged_output;
  decltype(&scalar::checksum_of) checksum_of;
};

#define OGIVE_LOOPS(target)                                                         \
  {target::find_non_finite,   target::balance_group,       target::quantize_panels, \
   target::dequantize_output, target::find_damaged_output, target::checksum_of},
constexpr WeightLoops kLoops[] = {OGIVE_CPU_TARGETS(OGIVE_LOOPS)};

// Fewer weights than this take less time than handing them to another thread.
constexpr std::int64_t kGrain = 1 << 14;

}  // namespace

std::int64_t find_non_finite(const Backend& backend, const Matrix& weight) {
  return kLoops[backend.target].find_non_finite(weight);
}

void quantize(const Backend& backend, const Matrix& weight, std::byte* stored,
              const ogive_executor* executor) {
  const WeightLoops& loops = kLoops[backend.target];
  const QuantizedLayout layout(kNewestInt8, weight.rows, weight.cols);
  const std::int64_t parts =
      std::clamp<std::int64_t>(weight.rows * weight.cols / kGrain, 1, count_threads(executor));
  in_parallel(executor, parts, [&](std::int64_t part) {
    const Range mine = share(layout.groups(), 1, {part, parts});
    for (std::int64_t group = mine.begin; group < mine.end; ++group) {
      loops.balance_group(weight, group, stored);
    }
  });
  in_parallel(executor, parts, [&](std::int64_t part) {
    loops.quantize_panels(weight, share(layout.panels(), 1, {part, parts}), stored);
  });
  QuantizedHeader header = {.inputs = weight.rows, .outputs = weight.cols};
  std::memcpy(stored, &header, sizeof header);
  header.checksum = loops.checksum_of(stored, layout.bytes());
  std::memcpy(stored, &header, sizeof header);
}

void dequantize(const Backend& backend, const Weight& weight, std::int64_t output,
                const Matrix& row) {
  kLoops[backend.target].dequantize_output(weight, output, row);
}

std::int64_t find_damaged_input(const Weight& weight) {
  const QuantizedLayout layout(weight);
  const std::int64_t inputs = weight.format->balanced ? round_up(weight.rows, kRotation) : 0;
  for (std::int64_t input = 0; input < inputs; ++input) {
    for (const std::int64_t table : {QuantizedLayout::factors(0), layout.means(0)}) {
      float value = 0;
      std::memcpy(&value, weight.data + table + input * sizeof value, sizeof value);
      if (!std::isfinite(value)) return input;
    }
  }
  return -1;
}

std::int64_t find_damaged_output(const Backend& backend, const Weight& weight) {
  return kLoops[backend.target].find_damaged_output(weight);
}

float median_of(float* values, int count) {
  std::nth_element(values, values + count / 2, values + count);
  return values[count / 2];
}

Checksum checksum_of(const Backend& backend, const std::byte* stored, std::int64_t bytes) {
  return kLoops[backend.target].checksum_of(stored, bytes);
}

}  // namespace ogive::cpu::linear
