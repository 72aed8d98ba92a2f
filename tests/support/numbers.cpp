#include "support/numbers.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace ogive::testing {
namespace {

bool is_integer(ogive_dtype dtype) { return dtype == OGIVE_INT8 || dtype == OGIVE_UINT8; }

Code sign_bit(ogive_dtype dtype) { return Code{1} << (8 * size_of(dtype) - 1); }

// A floating-point type of 16 bits or fewer.
class Small {
 public:
  Small(ogive_dtype dtype, int fraction_bits) : dtype_(dtype), sign_(sign_bit(dtype)) {
    const int exponents = static_cast<int>(sign_ >> fraction_bits);
    const Code past = dtype == OGIVE_FLOAT8_E4M3 ? sign_ - 1 : sign_ - (1U << fraction_bits);
    for (Code code = 0; code <= past; ++code) {
      const int exponent = static_cast<int>(code >> fraction_bits);
      const Code digits = code % (1U << fraction_bits) + (exponent > 0 ? 1U << fraction_bits : 0);
      sizes_.push_back(
          std::ldexp(digits, std::max(exponent, 1) - exponents / 2 + 1 - fraction_bits));
    }
  }

  [[nodiscard]] double decode(Code code) const {
    const Code size = code % sign_;
    const bool infinite = size == past() && dtype_ != OGIVE_FLOAT8_E4M3;
    const double magnitude = size < past() ? sizes_[size] : infinite ? INFINITY : NAN;
    return code < sign_ ? magnitude : -magnitude;
  }

  [[nodiscard]] Code encode(double value) const {
    if (std::isnan(value)) return sign_ - 1;
    const double a = std::fabs(value);
    Code size = std::lower_bound(sizes_.begin(), sizes_.end() - 1, a) - sizes_.begin();
    if (size > 0) {
      const double tie = (sizes_[size - 1] + sizes_[size]) / 2;
      if (a < tie || (a == tie && size % 2 == 1)) --size;
    }
    const bool saturates = dtype_ == OGIVE_FLOAT8_E4M3 || (is_scaled(dtype_) && !std::isinf(a));
    if (saturates && size == past()) --size;
    return size + (std::signbit(value) ? sign_ : 0);
  }

 private:
  [[nodiscard]] Code past() const { return sizes_.size() - 1; }

  ogive_dtype dtype_;
  Code sign_;
  std::vector<double> sizes_;  // by code, and then what the next would be if it were finite
};

const Small& small(ogive_dtype dtype) {
  static const std::array types = {Small(OGIVE_FLOAT16, 10), Small(OGIVE_BFLOAT16, 7),
                                   Small(OGIVE_FLOAT8_E4M3, 3), Small(OGIVE_FLOAT8_E5M2, 2)};
  return types.at(dtype - OGIVE_FLOAT16);
}

}  // namespace

double decode(const Format& format, Code code) {
  if (format.dtype == OGIVE_FLOAT64) return std::bit_cast<double>(code);
  if (format.dtype == OGIVE_FLOAT32) return std::bit_cast<float>(static_cast<std::uint32_t>(code));
  if (!is_integer(format.dtype)) return small(format.dtype).decode(code) * format.scale;
  const int q = static_cast<int>(code) - (format.dtype == OGIVE_INT8 && code > 127 ? 256 : 0);
  return static_cast<double>(q - format.zero_point) * format.scale;
}

Code encode(const Format& format, double value) {
  if (format.dtype == OGIVE_FLOAT64) return std::bit_cast<Code>(value);
  if (format.dtype == OGIVE_FLOAT32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  // A finite value must stay finite when it is divided by the scale.
  if (std::isfinite(value)) value = std::clamp(value, -1e200, 1e200);
  if (!is_integer(format.dtype)) return small(format.dtype).encode(value / format.scale);
  const double steps = std::isnan(value) ? 0 : std::nearbyint(value / format.scale);
  const double lowest = format.dtype == OGIVE_INT8 ? -128 : 0;
  return static_cast<int>(std::clamp(steps + format.zero_point, lowest, lowest + 255)) & 255;
}

Code canonical(ogive_dtype dtype, Code code) {
  const Code size = code % sign_bit(dtype);
  constexpr Code kLargestNumber[] = {0x7F800000, 0x7FFULL << 52, 0x7C00, 0x7F80, 0x7E, 0x7C};
  return !is_integer(dtype) && size > kLargestNumber[dtype] ? sign_bit(dtype) - 1 : code;
}

}  // namespace ogive::testing
