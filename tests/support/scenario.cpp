#include "support/scenario.hpp"

#include <cfloat>
#include <cmath>
#include <numeric>
#include <sstream>

#include "support/random.hpp"
#include "sweep/oracle.hpp"

namespace ogive::testing {
namespace {

constexpr const char* kSlotNames[kSlotCount] = {
    "x",      "up",      "grad",      "bias",         "up_bias",    "slope", "y",
    "x_grad", "up_grad", "bias_grad", "up_bias_grad", "slope_grad", "scales"};

Format draw_format(Random& r, ogive_dtype dtype) {
  Format format = {dtype};
  if (is_scaled(dtype)) format.scale = r.pick({1.0F, 0.25F, 0.047F});
  if (dtype == OGIVE_INT8) format.zero_point = r.pick({0, -20, 127});
  if (dtype == OGIVE_UINT8) format.zero_point = r.pick({0, 100, 128});
  return format;
}

ogive_dtype draw_dtype(Random& r) {
  if (r.one_in(5)) return OGIVE_FLOAT8_E4M3 + r.below(4);
  return r.pick<ogive_dtype>(
      {OGIVE_FLOAT32, OGIVE_FLOAT32, OGIVE_BFLOAT16, OGIVE_BFLOAT16, OGIVE_FLOAT16, OGIVE_FLOAT64});
}

Code draw_code(Random& r, const Format& format, Inputs inputs) {
  const double ordinary = r.signed_unit() * (r.one_in(4) ? 12 : 3);
  if (inputs == Inputs::kOrdinary || !r.one_in(8)) return encode(format, ordinary);
  Code code = r.bits() >> (64 - 8 * size_of(format.dtype));
  if (r.one_in(2)) {
    const auto size = r.pick<double>({0, 0x1p-149, 100, 3e38, DBL_MAX, INFINITY, NAN});
    code = encode(format, r.one_in(2) ? size : -size);
  }
  return inputs == Inputs::kAny || std::isfinite(decode(format, code)) ? code : encode(format, 0);
}

Shape draw_shape(Random& r, std::int64_t most) {
  auto cols = r.pick<std::int64_t>({8, 16, 64, 128, 256, 512, 520, 1030, most - 3, most});
  if (r.one_in(2)) cols = 1 + r.below(130);
  cols = std::min(cols, most);
  const std::int64_t rows = std::max<std::int64_t>(1, most / cols >> r.below(3));
  if (rows >= 6 && r.one_in(3)) return {rows / 6, 2, 3, cols};
  return rows == 1 && r.one_in(2) ? Shape{cols} : Shape{rows, cols};
}

// Returns the slots in use.
std::vector<Slot> draw_form(Random& r, Scenario& s) {
  const bool gated = r.one_in(2);
  const bool backward = r.one_in(2);
  ogive_options& o = s.options;
  std::vector<Slot> slots = {kX, backward ? kXGrad : kY};
  const auto add = [&](Slot slot, bool wanted) {
    if (wanted) slots.push_back(slot);
    return wanted;
  };
  add(kUp, gated);
  add(kUpGrad, gated && backward);
  add(kGrad, backward && !r.one_in(8));
  const bool slope = add(kSlope, r.one_in(12));
  if (slope) s.activation = OGIVE_LEAKY_RELU;
  if (!slope && parameter_of(s.activation).name != nullptr && r.one_in(2)) {
    o.has_parameter = 1;
    o.parameter = r.pick({0.3, 1.702, 2.0});
  }
  if (!slope && r.one_in(3)) {
    if (backward && !gated && r.one_in(3)) o.order = 2;
    return slots;
  }
  add(kBias, r.one_in(2));
  add(kUpBias, gated && r.one_in(3));
  add(kY, backward && r.one_in(3));
  add(kBiasGrad, backward && r.one_in(3));
  add(kUpBiasGrad, backward && gated && r.one_in(3));
  add(kSlopeGrad, backward && slope && r.one_in(2));
  if (add(kScales, !backward && r.one_in(4))) o.scale_block = r.pick({0, kScaleBlock});
  if (gated && r.one_in(3)) o.limit = r.pick({0.5, 7.0});
  if (gated && r.one_in(3)) o.up_offset = 1;
  if (r.one_in(4)) {
    o.stochastic = static_cast<int>(!slope && o.has_parameter == 0 && r.one_in(3));
    if (o.stochastic != 0) s.activation = OGIVE_GELU;
    if (o.stochastic == 0) o.dropout = r.pick({0.1, 0.1, 0.5, 1.0});
    o.seed = r.bits();
    o.offset = r.bits();
  }
  return slots;
}

}  // namespace

Shape Scenario::shape_of(int slot) const {
  if ((slot >= kBias && slot <= kSlope) || (kSumSlots >> slot & 1U) != 0) return {shape.back()};
  Shape result = shape;
  if (slot == kScales) {
    result.back() = options.scale_block == 0 ? 1 : divide_up(shape.back(), kScaleBlock);
  }
  return result;
}

std::int64_t Scenario::count_of(int slot) const {
  const Shape extents = shape_of(slot);
  return std::reduce(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies());
}

std::string Scenario::describe() const {
  std::ostringstream text;
  text << ogive_activation_name(activation) << ", shape";
  for (const std::int64_t extent : shape) text << ' ' << extent;
  for (int slot = 0; slot < kSlotCount; ++slot) {
    if (has(slot)) text << ", " << kSlotNames[slot] << ' ' << name_of(operand[slot]->format.dtype);
  }
  const ogive_options& o = options;
  text << "; parameter " << o.parameter << ", order " << o.order << ", limit " << o.limit
       << ", up_offset " << o.up_offset << ", dropout " << o.dropout << ", stochastic "
       << o.stochastic << ", scale_block " << o.scale_block << ", fast " << o.fast;
  return text.str();
}

std::optional<std::string> difference(const Outcome& a, const Outcome& b) {
  for (int slot = 0; slot < kSlotCount; ++slot) {
    if (a[slot] == b[slot]) continue;
    if (a[slot].size() != b[slot].size()) return std::string(kSlotNames[slot]) + " in size";
    const auto [first, second] = std::ranges::mismatch(a[slot], b[slot]);
    std::ostringstream text;
    text << kSlotNames[slot] << '[' << first - a[slot].begin() << "] is " << std::hex << *first
         << " and " << *second;
    return text.str();
  }
  return {};
}

Scenario random_scenario(std::uint64_t seed, Inputs inputs, std::int64_t most) {
  Random r(seed);
  Scenario s;
  s.activation = r.below(OGIVE_IDENTITY + 1);  // a new activation must not change committed hashes
  s.shape = draw_shape(r, most);
  const ogive_dtype usual = draw_dtype(r);
  const bool mixed = r.one_in(5);
  const bool float_columns = r.one_in(2);
  for (const Slot slot : draw_form(r, s)) {
    const bool per_column = (slot >= kBias && slot <= kSlope) || slot >= kBiasGrad;
    const ogive_dtype dtype = per_column && float_columns ? OGIVE_FLOAT32 : usual;
    Values& values = s.operand[slot].emplace(Values{draw_format(r, mixed ? draw_dtype(r) : dtype)});
    values.codes.resize(slot < kY ? s.count_of(slot) : 0);
    for (Code& code : values.codes) code = draw_code(r, values.format, inputs);
  }
  if (s.has(kScales)) {
    s.operand[kScales]->format = {OGIVE_FLOAT32};
    s.operand[kY]->format = {OGIVE_FLOAT8_E4M3 + r.below(3)};
  }
  return s;
}

Scenario plain_scenario(ogive_activation activation, Function function, Values x, Format y) {
  Scenario s;
  s.activation = activation;
  s.options.order = oracle::order_of(function);
  s.options.fast = static_cast<int>(function == kFastValue || function == kFastFirst);
  s.options.precise = static_cast<int>(function == kPreciseValue);
  s.shape = {static_cast<std::int64_t>(x.codes.size())};
  s.operand[kX] = std::move(x);
  s.operand[s.options.order == 0 ? kY : kXGrad] = Values{y};
  return s;
}

Codes all_codes(ogive_dtype dtype) {
  Codes codes(std::size_t{1} << 8 * size_of(dtype));
  std::iota(codes.begin(), codes.end(), 0);
  return codes;
}

}  // namespace ogive::testing
