// Reads Python's named tuples by the names of their fields.
#pragma once

#include <algorithm>
#include <cstddef>

#include "common.hpp"

namespace ogive::python {

// A string literal as a template's argument.
template <std::size_t kSize>
struct Name {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
  constexpr Name(const char (&literal)[kSize]) { std::copy_n(literal, kSize, text); }
  char text[kSize];
};

// An instance of the NamedTuple class `kClass`. Asking Python for each attribute would show in a
// small call, so a field's index is looked up once, and again only if the class changes.
template <Name kClass>
struct Fields {
  template <Name kField>
  [[nodiscard]] std::size_t index() const {
    static constinit nb::handle type;  // the GIL guards these two
    static constinit std::size_t found = 0;
    if (!tuple.type().is(type)) {
      found = nb::cast<std::size_t>(tuple.attr("_fields").attr("index")(kField.text));
      type = tuple.type().inc_ref();
    }
    return found;
  }

  template <Name kField>
  [[nodiscard]] nb::handle get() const {
    return tuple[index<kField>()];
  }

  const nb::tuple& tuple;
};

}  // namespace ogive::python
