// Which options go together, and the formula that they make.
#include <cfloat>
#include <cmath>

#include "api/arguments.hpp"
#include "api/catalogue.hpp"
#include "api/error.hpp"
#include "cpu/backend.hpp"

namespace ogive {
namespace {

// Scalars are rounded to the compute type, so they have to be at home in float32.
bool suits_float(double value) {
  return value == 0 || (std::fabs(value) >= FLT_MIN && std::fabs(value) <= FLT_MAX);
}

ogive_status read_parameter(const ogive_options& o, Formula& f) {
  const char* const name = kCatalogue[f.activation].name;
  const ParameterSpec& spec = kCatalogue[f.activation].parameter;
  if (f.has(kSlope) && f.activation != OGIVE_LEAKY_RELU) {
    return fail(OGIVE_UNSUPPORTED, "a slope per column is for leaky_relu (PReLU), not %s", name);
  }
  f.parameter = o.has_parameter != 0 ? o.parameter : spec.fallback;
  f.usual_parameter = f.parameter == spec.fallback;
  if (o.has_parameter == 0) {
    if (o.parameter == 0) return OGIVE_OK;
    return fail(OGIVE_INVALID_ARGUMENT, "parameter is set but has_parameter is not");
  }
  if (spec.name == nullptr) return fail(OGIVE_UNSUPPORTED, "%s takes no parameter", name);
  if (f.has(kSlope)) return fail(OGIVE_UNSUPPORTED, "give one slope or one per column, not both");
  if (!(f.parameter >= spec.lowest && f.parameter <= spec.highest)) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s's %s must be from %g to %g, not %g", name, spec.name,
                spec.lowest, spec.highest, f.parameter);
  }
  if (!suits_float(f.parameter)) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s's %s, %g, is too small for float32", name, spec.name,
                f.parameter);
  }
  return OGIVE_OK;
}

ogive_status read_gating(const ogive_options& o, Formula& f) {
  if (!f.has(kUp) && (o.limit != 0 || o.up_offset != 0)) {
    return fail(OGIVE_UNSUPPORTED, "%s is for gated forms", o.limit != 0 ? "limit" : "up_offset");
  }
  if (o.limit < 0 || !suits_float(o.limit)) {
    return fail(OGIVE_INVALID_ARGUMENT, "limit must be positive and finite in float32, not %g",
                o.limit);
  }
  if (!suits_float(o.up_offset)) {
    return fail(OGIVE_INVALID_ARGUMENT, "up_offset must be finite and within float32, not %g",
                o.up_offset);
  }
  f.limit = o.limit;
  f.up_offset = o.up_offset;
  return OGIVE_OK;
}

ogive_status read_randomness(const ogive_options& o, Formula& f) {
  if (!(o.dropout >= 0 && o.dropout <= 1)) {
    return fail(OGIVE_INVALID_ARGUMENT, "dropout must be from 0 to 1, not %g", o.dropout);
  }
  if (o.stochastic != 0 && f.activation != OGIVE_GELU) {
    return fail(OGIVE_UNSUPPORTED, "stochastic is for gelu, not %s", kCatalogue[f.activation].name);
  }
  if (o.stochastic != 0 && o.dropout != 0) {
    return fail(OGIVE_UNSUPPORTED, "stochastic and dropout cannot be combined");
  }
  if (o.stochastic == 0 && o.dropout == 0 && (o.seed != 0 || o.offset != 0)) {
    return fail(OGIVE_UNSUPPORTED, "%s needs dropout or stochastic",
                o.seed != 0 ? "seed" : "offset");
  }
  f.stochastic = o.stochastic != 0;
  f.dropout = static_cast<float>(o.dropout);
  f.keep_scale = o.dropout < 1 ? 1 / (1 - o.dropout) : 0;
  f.seed = o.seed;
  f.offset = o.offset;
  return OGIVE_OK;
}

ogive_status read_order(const ogive_options& o, Formula& f) {
  if (o.order != 0 && !f.backward()) return fail(OGIVE_UNSUPPORTED, "order is for backward calls");
  if (o.order < 0 || o.order > 2) {
    return fail(OGIVE_INVALID_ARGUMENT, "order must be 1 or 2, not %d", int{o.order});
  }
  constexpr unsigned kPlain = 1U << kX | 1U << kGrad | 1U << kXGrad;
  if (o.order == 2 && (f.adjusted() || (f.slots & ~kPlain) != 0)) {
    return fail(OGIVE_UNSUPPORTED, "order 2 takes only x and grad: it cannot be fused with more");
  }
  f.wide = o.order == 2;
  f.value = o.fast != 0 ? kFastValue : kValue;
  f.derivative = o.order == 2 ? kSecond : o.fast != 0 ? kFastFirst : kFirst;
  return OGIVE_OK;
}

// The planner checks the types.
ogive_status read_precise(const ogive_options& o, Formula& f) {
  if (o.precise == 0) return OGIVE_OK;
  if (o.fast != 0 || f.flush) {
    return fail(OGIVE_UNSUPPORTED, "precise and %s cannot be combined",
                o.fast != 0 ? "fast" : "flush");
  }
  if (f.slots != slot_bits(kX, kY) || f.adjusted()) {
    return fail(OGIVE_UNSUPPORTED,
                "precise is for the plain value, not for derivatives or fused forms");
  }
  // The hard cases are known for one parameter. A product has none.
  const CatalogueEntry& entry = kCatalogue[f.activation];
  if (!f.usual_parameter && f.activation != OGIVE_LEAKY_RELU) {
    return fail(OGIVE_UNSUPPORTED, "precise needs %s's %s to be %g, not %g", entry.name,
                entry.parameter.name, entry.parameter.fallback, f.parameter);
  }
  f.value = kPreciseValue;
  return OGIVE_OK;
}

}  // namespace

ogive_status read_formula(ogive_activation activation, const ogive_options& options,
                          Formula& formula) {
  OGIVE_TRY(check_activation(activation));
  formula.activation = activation;
  formula.flush_tail = options.flush_tail != 0;
  formula.flush = options.flush != 0 || formula.flush_tail;
  formula.avoid_stalls = cpu::stalls_on_subnormals();
  OGIVE_TRY(read_parameter(options, formula));
  OGIVE_TRY(read_gating(options, formula));
  OGIVE_TRY(read_randomness(options, formula));
  OGIVE_TRY(read_order(options, formula));
  return read_precise(options, formula);
}

}  // namespace ogive
