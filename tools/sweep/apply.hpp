// One function of an activation over a vector, through the library's own entry point.
#pragma once

#include <optional>
#include <stdexcept>
#include <vector>

#include "api/call.hpp"
#include "sweep/oracle.hpp"

namespace ogive::oracle {

// `call` supplies the activation, its parameter, and the backend or device.
inline void apply(Call call, Function function, ogive_dtype dtype, const void* x, void* y,
                  std::size_t count) {
  const auto extent = static_cast<std::int64_t>(count);
  const std::int64_t step = 1;
  const Array input = {"x", const_cast<void*>(x), 1, &extent, &step, size_of(dtype), dtype};
  const Array output = {"y", y, 1, &extent, &step, size_of(dtype), dtype};
  call.operand[kX] = &input;
  call.operand[order_of(function) == 0 ? kY : kXGrad] = &output;
  call.options.order = order_of(function);
  call.options.fast = static_cast<int>(function == kFastValue || function == kFastFirst);
  call.options.precise = static_cast<int>(function == kPreciseValue);
  if (run(call) != OGIVE_OK) throw std::runtime_error(ogive_last_error());
}

inline Call call_of(ogive_activation activation, std::optional<double> parameter = {},
                    const cpu::Backend* backend = nullptr) {
  Call call;
  call.activation = activation;
  call.options.has_parameter = static_cast<int>(parameter.has_value());
  call.options.parameter = parameter.value_or(0);
  call.backend = backend;
  return call;
}

// Those that a command line names, or all if it names none.
inline std::vector<ogive_activation> named_activations(std::span<char*> names) {
  std::vector<ogive_activation> activations;
  for (const char* name : names) {
    if (ogive_activation_from_name(name, &activations.emplace_back()) != OGIVE_OK) {
      throw std::invalid_argument(ogive_last_error());
    }
  }
  for (int i = 0; names.empty() && i < OGIVE_ACTIVATION_COUNT; ++i) activations.push_back(i);
  return activations;
}

}  // namespace ogive::oracle
