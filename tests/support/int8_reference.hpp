// int8 weights and their products as docs/int8.md defines them, in plain loops that share no code
// with the library. The library no longer writes version 1, so tests and benchmarks make it here.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace ogive::testing::int8 {

inline constexpr int kRun = 64;
inline constexpr int kGroup = 192;

inline std::int64_t padded(std::int64_t count, int unit) {
  return (count + unit - 1) / unit * unit;
}

inline float sign_of(std::int64_t input) {
  return std::popcount(static_cast<unsigned>(input % kRun / 8 & input % 8)) % 2 != 0 ? -1 : 1;
}

inline void hadamard(std::span<float> v) {
  for (std::size_t distance = 1; distance < kRun; distance *= 2) {
    for (std::size_t i = 0; i < v.size(); ++i) {
      if ((i & distance) != 0) continue;
      const float other = v[i + distance];
      v[i + distance] = v[i] - other;
      v[i] += other;
    }
  }
}

inline void reflect(std::span<float> v) {
  for (int i = 0; v.size() == kGroup && i < kRun; ++i) {
    const float sum = v[i] + v[i + kRun] + v[i + 2 * kRun];
    for (int at = i; at < kGroup; at += kRun) v[at] = std::fma(sum, -2.0F / 3, v[at]);
  }
}

// The sum of term(i) over the octet whose first value is at `first`, in a group of `depth`.
template <class Term>
auto octet_sum(int first, int depth, Term term) {
  const int q = depth / 4;
  const auto column = [&](int i) {
    return term(i) + term(i + q) + term(i + 2 * q) + term(i + 3 * q);
  };
  return column(first) + column(first + 1);
}

// One group of a token, or of an output's weights.
struct Codes {
  std::array<int, kGroup> codes = {};
  float scale = 0;
  float mean = 0;  // a token's projection, or an output's coefficient

  void round(std::span<const float> values, float inverse) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      codes[i] = static_cast<int>(std::lrint(double{values[i]} * inverse));
    }
  }
};

struct Weights {
  std::uint64_t version;
  std::int64_t inputs, outputs;
  std::vector<float> factors, means;  // empty in version 1
  std::vector<Codes> groups;          // as [output][group], for whole panels

  Weights(std::uint64_t version, std::int64_t inputs, std::int64_t outputs)
      : version(version),
        inputs(inputs),
        outputs(outputs),
        factors(version == 1 ? 0 : padded(inputs, kRun)),
        means(factors.size()),
        groups(padded(outputs, 16) * group_count()) {}

  explicit Weights(std::span<const std::byte> stored)
      : Weights(word_at(stored, 8), word_at(stored, 16), word_at(stored, 24)) {
    std::size_t at = 64;
    transfer([&](auto& field) {
      std::memcpy(&field, &stored[at], sizeof field);
      at += sizeof field;
    });
  }

  [[nodiscard]] std::vector<std::byte> stored() const {
    const std::uint64_t header[8] = {0x3851455649474F, version, std::uint64_t(inputs),
                                     std::uint64_t(outputs)};
    std::vector<std::byte> bytes;
    const auto append = [&](const auto& field) {
      bytes.resize(bytes.size() + sizeof field);
      std::memcpy(&bytes[bytes.size() - sizeof field], &field, sizeof field);
    };
    append(header);
    Weights(*this).transfer(append);
    std::uint64_t checksum[2] = {};
    for (std::size_t at = 0; version != 1 && at < bytes.size(); at += 4) {
      checksum[0] += word_at<std::uint32_t>(bytes, at);
      checksum[1] += checksum[0];
    }
    std::memcpy(&bytes[32], checksum, sizeof checksum);
    return bytes;
  }

  [[nodiscard]] std::int64_t group_count() const { return padded(inputs, kGroup) / kGroup; }
  [[nodiscard]] int depth(std::int64_t group) const {
    return static_cast<int>(std::min<std::int64_t>(kGroup, padded(inputs, kRun) - group * kGroup));
  }
  Codes& at(std::int64_t output, std::int64_t group) {
    return groups[output * group_count() + group];
  }

  // A group of value(input), as it meets these weights.
  template <class Value>
  [[nodiscard]] Codes token(std::int64_t group, Value value) const {
    const std::int64_t first = group * kGroup;
    std::vector<float> v(depth(group));
    std::array<float, 16> partial = {};
    for (int i = 0; i < depth(group) && first + i < inputs; ++i) {
      const auto given = static_cast<float>(value(first + i));
      const float x = std::abs(given) < 0x1p-90F ? 0 : given;
      v[i] = x * (version == 1 ? sign_of(i) / kRun : factors[first + i]);
      if (version != 1) partial[i % 16] = std::fma(x, means[first + i], partial[i % 16]);
    }
    for (int half = 8; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) partial[i] += partial[i + half];
    }
    hadamard(v);
    Codes codes = version == 1 ? by_peak(v) : by_octets(v);
    codes.mean = partial[0];
    return codes;
  }

  // For each output, given value(input) and the bias.
  template <class Value>
  [[nodiscard]] std::vector<float> multiply(Value value, std::vector<float> sums) const {
    for (std::int64_t group = 0; group < group_count(); ++group) {
      const Codes x = token(group, value);
      for (std::int64_t n = 0; n < outputs; ++n) {
        const Codes& w = groups[n * group_count() + group];
        int dot = 0;
        for (int i = 0; i < kGroup; ++i) dot += x.codes[i] * w.codes[i];
        if (version != 1) sums[n] = std::fma(w.mean, x.mean, sums[n]);
        sums[n] = std::fma(static_cast<float>(dot), w.scale * x.scale, sums[n]);
      }
    }
    return sums;
  }

 private:
  template <class Word = std::int64_t>
  static Word word_at(std::span<const std::byte> bytes, std::size_t at) {
    Word word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    return word;
  }

  static Codes by_peak(std::span<const float> v) {
    float peak = 0;
    for (const float value : v) peak = std::max(peak, std::abs(value));
    Codes codes = {.scale = peak / 127};
    codes.round(v, peak == 0 ? 0 : 127 / peak);
    return codes;
  }

  static Codes by_octets(std::span<float> v) {
    constexpr float kNorm = 158.5;
    constexpr auto kSingle = static_cast<float>((158.5 / 127) * (158.5 / 127));
    const auto depth = static_cast<int>(v.size());
    const auto largest_square = [&] {
      float largest = 0;
      for (int i = 0; i < depth; ++i) {
        largest = std::max(largest, v[i] * v[i] * kSingle);
        if (i % 2 != 0 || i >= depth / 4) continue;
        largest = std::max(largest, octet_sum(i, depth, [&](int k) { return v[k] * v[k]; }));
      }
      return largest;
    };
    reflect(v);
    const float square = largest_square();
    const float unit = square < 0x1p-86F ? 0x1p-100F : square > 0x1p126F ? 0x1p80F : 1;
    for (float& value : v) value /= unit;
    const float norm = std::sqrt(largest_square());
    Codes codes = {.scale = norm * (1 / kNorm) * unit};
    codes.round(v, norm == 0 ? 0 : kNorm / norm);
    return codes;
  }

  // Calls move(field), which reads or writes it, for all that follows the header in turn.
  template <class Move>
  void transfer(Move move) {
    for (float& factor : factors) move(factor);
    for (float& mean : means) move(mean);
    for (std::int64_t panel = 0; panel < outputs; panel += 16) {
      for (std::int64_t group = 0; group < group_count(); ++group) {
        for (int n = 0; n < 16; ++n) move(at(panel + n, group).scale);
        for (int n = 0; n < 16; ++n) {
          Codes& w = at(panel + n, group);
          std::uint32_t word = 0;
          for (const int code : w.codes) word += code;
          if (version != 1) word = (word & 0xFFFF) | std::bit_cast<std::uint32_t>(w.mean);
          move(word);
          if (version != 1) w.mean = std::bit_cast<float>(word & 0xFFFF0000);
        }
        for (int i = 0; i < 16 * depth(group); ++i) {
          int& code = at(panel + i / 4 % 16, group).codes[i / 64 * 4 + i % 4];
          auto byte = static_cast<std::uint8_t>(code);
          move(byte);
          code = (byte ^ 128) - 128;
        }
      }
    }
  }
};

// What release 0.2 made of weight(input, output).
template <class Weight>
std::vector<std::byte> version_1_of(std::int64_t inputs, std::int64_t outputs, Weight weight) {
  Weights weights(1, inputs, outputs);
  for (std::int64_t n = 0; n < outputs; ++n) {
    for (std::int64_t group = 0; group < weights.group_count(); ++group) {
      weights.at(n, group) = weights.token(group, [&](std::int64_t k) { return weight(k, n); });
      weights.at(n, group).scale *= kRun;
    }
  }
  return weights.stored();
}

}  // namespace ogive::testing::int8
