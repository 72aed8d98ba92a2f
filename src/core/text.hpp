// Reading the short texts that settings come in. Nothing here allocates.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ogive {

// Removes from `text` all up to the first `separator`, and returns what was before it.
inline std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

// The positive integer that is all of `text`, spaces aside.
inline std::optional<std::int64_t> positive_integer(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \n")));
  text = text.substr(0, text.find_last_not_of(" \n") + 1);
  const char* const last = text.data() + text.size();
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc() || end != last || value <= 0) return std::nullopt;
  return value;
}

}  // namespace ogive
