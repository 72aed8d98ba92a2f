#include "keywords.hpp"

#include <algorithm>
#include <limits>
#include <string_view>

#include "arrays.hpp"

namespace ogive::python {
namespace {

struct Reading : Keywords {
  bool may_be_random = false;
  bool has_seed = false;
  bool has_offset = false;
};

void read_scale(Reading& r, nb::handle value) {
  if (!nb::isinstance<nb::str>(value)) {
    r.scale = scale_from(value, "scale");
    return;
  }
  const std::string_view text = text_from(value, "scale");
  if (text != "row" && text != "block") {
    raise(PyExc_ValueError, "scale must be a number, 'row' or 'block', not %R", value.ptr());
  }
  r.scales = true;
  r.options.scale_block = text == "row" ? 0 : kScaleBlock;
}

void read_dropout(Reading& r, nb::handle value) {
  r.options.dropout = number_from(value, "dropout");
  r.may_be_random = true;
}

void read_stochastic(Reading& r, nb::handle value) {
  r.options.stochastic = static_cast<std::int32_t>(flag_from(value, "stochastic"));
  r.may_be_random = true;
}

void read_seed(Reading& r, nb::handle value) {
  r.options.seed = uint64_from(value, "seed");
  r.has_seed = true;
}

void read_offset(Reading& r, nb::handle value) {
  r.options.offset = uint64_from(value, "offset");
  r.has_offset = true;
}

// ogive_options takes a limit or an order of 0 to mean that none was given.
void read_limit(Reading& r, nb::handle value) {
  r.options.limit = number_from(value, "limit");
  if (r.options.limit == 0) raise(PyExc_ValueError, "limit must be positive, not 0");
}

void read_order(Reading& r, nb::handle value) {
  r.options.order = int32_from(value, "order");
  if (r.options.order == 0) raise(PyExc_ValueError, "order must be 1 or 2, not 0");
}

enum Scope : unsigned { kAnyCall, kGated, kBackward, kGatedBackward };

struct Keyword {
  std::string_view name;
  Scope scope;
  void (*read)(Reading& r, nb::handle value);
};

// All but the activations' parameters, which the library lists.
constexpr Keyword kKeywords[] = {
    {"out", kAnyCall, [](Reading& r, nb::handle v) { r.out = v; }},
    {"flush", kAnyCall,
     [](Reading& r, nb::handle v) { r.options.flush = flag_from(v, "flush") ? 1 : 0; }},
    {"fast", kAnyCall,
     [](Reading& r, nb::handle v) { r.options.fast = flag_from(v, "fast") ? 1 : 0; }},
    {"precise", kAnyCall,
     [](Reading& r, nb::handle v) { r.options.precise = flag_from(v, "precise") ? 1 : 0; }},
    {"bias", kAnyCall, [](Reading& r, nb::handle v) { r.bias = v; }},
    {"dtype", kAnyCall, [](Reading& r, nb::handle v) { r.dtype = dtype_from(v); }},
    {"scale", kAnyCall, read_scale},
    {"zero_point", kAnyCall,
     [](Reading& r, nb::handle v) { r.zero_point = int32_from(v, "zero_point"); }},
    {"dropout", kAnyCall, read_dropout},
    {"stochastic", kAnyCall, read_stochastic},
    {"seed", kAnyCall, read_seed},
    {"offset", kAnyCall, read_offset},
    {"layout", kGated, [](Reading& r, nb::handle v) { r.layout = layout_from(v); }},
    {"up_bias", kGated, [](Reading& r, nb::handle v) { r.up_bias = v; }},
    {"up_offset", kGated,
     [](Reading& r, nb::handle v) { r.options.up_offset = number_from(v, "up_offset"); }},
    {"limit", kGated, read_limit},
    {"order", kBackward, read_order},
    {"bias_grad", kBackward,
     [](Reading& r, nb::handle v) { r.bias_grad = flag_from(v, "bias_grad"); }},
    {"slope_grad", kBackward,
     [](Reading& r, nb::handle v) { r.slope_grad = flag_from(v, "slope_grad"); }},
    {"output", kBackward, [](Reading& r, nb::handle v) { r.output = flag_from(v, "output"); }},
    {"up_bias_grad", kGatedBackward,
     [](Reading& r, nb::handle v) { r.up_bias_grad = flag_from(v, "up_bias_grad"); }},
};

bool is_parameter(std::string_view key) {
  for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
    const char* name = parameter_of(activation).name;
    if (name != nullptr && key == name) return true;
  }
  return false;
}

// None stands for the default, but does not excuse a keyword that the call lacks.
void read_keyword(const Form& form, std::string_view key, nb::handle value, Reading& r) {
  const Keyword* keyword = std::ranges::find(kKeywords, key, &Keyword::name);
  if (keyword != std::end(kKeywords)) {
    if ((keyword->scope & kGated) != 0 && !form.gated) {
      raise(PyExc_TypeError, "%s is for gated forms", key.data());
    }
    if ((keyword->scope & kBackward) != 0 && !form.backward) {
      raise(PyExc_TypeError, "%s is for backward calls", key.data());
    }
    if (!value.is_none()) keyword->read(r, value);
  } else if (!is_parameter(key)) {
    raise(PyExc_TypeError, "unexpected keyword argument '%s'", key.data());
  } else if (value.is_none()) {
    return;
  } else if (key == "slope" && !is_scalar(value)) {
    r.slope = value;
  } else {
    set_parameter(r.activation, key.data(), value, r.options);
  }
}

void settle_randomness(Reading& r) {
  const bool random = r.options.dropout != 0 || r.options.stochastic != 0;
  if (random && !r.has_seed) {
    raise(PyExc_ValueError,
          "dropout and stochastic need a seed, from which backward regenerates the mask");
  }
  if ((r.has_seed || r.has_offset) && !r.may_be_random) {
    raise(PyExc_ValueError, "seed and offset apply only with dropout or stochastic");
  }
  // With dropout=0, as in evaluation, every seed gives the same result.
  if (!random) r.options.seed = r.options.offset = 0;
}

}  // namespace

Keywords read_keywords(const Form& form, nb::handle activation, const nb::dict& given) {
  const bool prelu = text_from(activation, "activation") == "prelu";
  Reading r;
  r.activation = prelu ? OGIVE_LEAKY_RELU : activation_from(activation);
  for (const auto [key, value] : given) read_keyword(form, text_from(key, "a keyword"), value, r);
  settle_randomness(r);
  if (prelu && !r.slope && r.options.has_parameter == 0) {
    raise(PyExc_TypeError, "prelu needs a slope");
  }
  return r;
}

float scale_from(nb::handle value, const char* name) {
  const double scale = number_from(value, name);
  if (scale >= std::numeric_limits<float>::denorm_min() &&
      scale <= std::numeric_limits<float>::max()) {
    return static_cast<float>(scale);
  }
  raise(PyExc_ValueError, "%s must be positive and finite as a float32, not %R", name, value.ptr());
}

}  // namespace ogive::python
