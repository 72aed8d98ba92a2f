// Rounding a token to codes, in each format.
#include "linear/rotation.hpp"

namespace ogive::OGIVE_TARGET::int8 {
namespace {

// One group of one token, between its rotation and its rounding.
struct Rotated {
  GroupValues values;
  float size;  // the peak in version 1, and the result of largest_square in version 2
  float projection;
  int depth;
  Scaling scaling;
  std::byte* place;
};

struct Version1 {
  OGIVE_INLINE void rotate(const std::byte* x, int depth, std::int64_t /*group*/,
                           Rotated& to) const {
    const auto signed_value = [&](int i, int in_run) OGIVE_LAMBDA {
      return flush_tiny(load_floats(x, i)) * Floats::load(kSigns.c + in_run);
    };
    hadamard(depth, signed_value, to.values);
    Floats peaks = 0.0;
    for_each_register(depth, [&](int i, int /*in_run*/)
                                 OGIVE_LAMBDA { peaks = larger(peaks, abs(to.values.load(i))); });
    to.size = largest(peaks);
    to.projection = -0.0F;
  }

  static OGIVE_INLINE Scaling scaling(Rotated& group) {
    const float peak = group.size;
    if (peak != 0 && __builtin_isfinite(peak)) {
      return {peak / linear::kLargestCode, linear::kLargestCode / peak};
    }
    group.values = {};
    return {peak == 0 ? 0 : __builtin_nanf(""), 0};
  }
};

struct Version2 {
  static constexpr int kNorm = linear::kInt8Version2.token_norm;

  OGIVE_INLINE void rotate(const std::byte* x, int depth, std::int64_t group, Rotated& to) const {
    const std::byte* const factors = stored + QuantizedLayout::factors(group);
    const std::byte* const means = stored + layout.means(group);
    DotProduct projection;
    const auto balanced_value = [&](int i, int in_run) OGIVE_LAMBDA {
      const Floats value = flush_tiny(load_floats(x, i));
      projection.add(in_run, value, load_floats(means, i));
      return value * load_floats(factors, i);
    };
    hadamard(depth, balanced_value, to.values);
    reflect(depth, to.values);
    to.size = largest_square<kNorm>(depth, to.values);
    to.projection = projection.total();
  }

  static OGIVE_INLINE Scaling scaling(Rotated& group) {
    return choose_scaling<kNorm>(group.depth, group.values, group.size);
  }

  const std::byte* stored;
  QuantizedLayout layout;
};

// Rounding a group has to wait for a maximum across a register, a root and a division. So each step
// is taken for several groups in turn.
template <class Version>
void quantize(Version version, const Rows& given, std::int64_t first_group, TokenPlaces places) {
  constexpr int kAtOnce = 8;
  const Rows x = given;  // which no store can now alias
  const bool in_place = x.dtype == OGIVE_FLOAT32 && x.col_stride == sizeof(float);
  Rotated waiting[kAtOnce];
  for (std::int64_t token = 0, group = 0; token < x.rows && x.cols != 0;) {
    int count = 0;
    for (; count < kAtOnce && token < x.rows; ++count) {
      Rotated& next = waiting[count];
      const auto inputs = static_cast<int>(lesser(kGroup, x.cols - group * kGroup));
      next.depth = (inputs + kRotation - 1) & -kRotation;
      next.place = places.first + token * places.token_stride + group * places.group_stride;
      const std::byte* values = x.at(token, group * kGroup);
      if (!in_place || inputs != next.depth) {
        widen_rows(x.part(token, 1, group * kGroup, inputs), next.values.at, 0);
        for (int i = inputs; i < next.depth; ++i) next.values.at[i] = 0;
        values = reinterpret_cast<const std::byte*>(next.values.at);
      }
      with_depth(next.depth, [&](int depth) OGIVE_LAMBDA {
        version.rotate(values, depth, first_group + group, next);
      });
      if (++group * kGroup >= x.cols) {
        group = 0;
        ++token;
      }
    }
    for (int i = 0; i < count; ++i) waiting[i].scaling = Version::scaling(waiting[i]);
    for (int i = 0; i < count; ++i) {
      const Rotated& next = waiting[i];
      write_codes<kCodeOffset>(next.depth, next.values, next.scaling.inverse,
                               reinterpret_cast<std::uint8_t*>(next.place));
      write(next.place + places.scales_offset, 0, TokenScales{next.scaling.scale, next.projection});
    }
  }
}

}  // namespace

void quantize_tokens(const Rows& x, const linear::Weight& weight, std::int64_t first_input,
                     const TokenPlaces& places) {
  const std::int64_t group = first_input / kGroup;
  if (weight.format == &linear::kInt8Version1) return quantize(Version1{}, x, group, places);
  quantize(Version2{weight.data, QuantizedLayout(weight)}, x, group, places);
}

}  // namespace ogive::OGIVE_TARGET::int8
