// Sweeps activations over all 2^32 float32 inputs, and prints the worst errors as a table.
#include <getopt.h>

#include <cstdio>
#include <string>
#include <vector>

#include "sweep/apply.hpp"
#include "sweep/sweep.hpp"

namespace {

using namespace ogive;
using namespace ogive::oracle;

constexpr const char* kUsage =
    "usage: ogive-sweep [--stride N] [--parameter P] [ACTIVATION...]\n"
    "Checks every Nth float32 input (default: all) of the activations (default: all).\n"
    "Exits with 1 if an error is past its bound.\n";

// Prints a row, and returns whether it keeps the contract.
bool report(ogive_activation activation, std::optional<double> parameter, std::uint32_t stride) {
  const Call call = call_of(activation, parameter);
  apply(call, kValue, OGIVE_FLOAT32, nullptr, nullptr, 0);  // refuses a bad parameter here
  const Sweep result = sweep(activation, parameter.value_or(parameter_of(activation).fallback),
                             stride, [&](Function f, std::span<const float> x, std::span<float> y) {
                               apply(call, f, OGIVE_FLOAT32, x.data(), y.data(), x.size());
                             });
  if (result.visited != ((std::uint64_t{1} << 32) + stride - 1) / stride) {
    throw std::logic_error("the sweep missed inputs");
  }
  bool kept = true;
  std::printf("| `%s` |", ogive_activation_name(activation));
  for (int f = 0; f < kSweptFunctions; ++f) {
    if (f >= kFastValue && !has_fast_mode(activation)) {
      std::printf(" as default |");
      continue;
    }
    const Worst worst = result.worst[f];
    const bool within = worst.error <= error_bound<float>(Function(f));
    kept &= within;
    std::printf(f < kFastValue ? " %.2f" : " %.2e", worst.error);
    if (worst.error != 0) std::printf(" at %.9g", worst.input);
    std::printf("%s |", within ? "" : " (PAST THE BOUND)");
  }
  std::printf("\n");
  std::fflush(stdout);
  return kept;
}

int sweep_all(int argc, char** argv) {
  std::uint32_t stride = 1;
  std::optional<double> parameter;
  const option options[] = {{"stride", required_argument, nullptr, 's'},
                            {"parameter", required_argument, nullptr, 'p'},
                            {}};
  for (int flag = 0; (flag = getopt_long(argc, argv, "", options, nullptr)) != -1;) {
    if (flag == 'p') parameter = std::stod(optarg);
    if (flag == 's') stride = std::max(0, std::stoi(optarg));
    if (flag == '?' || stride == 0) throw std::invalid_argument("bad arguments");
  }
  const auto activations = named_activations({argv + optind, argv + argc});
  std::printf("| Activation | Value, ULP | First, ULP | Second, ULP | Fast value | Fast first |\n");
  std::printf("|---|---|---|---|---|---|\n");
  bool kept = true;
  for (const ogive_activation activation : activations)
    kept &= report(activation, parameter, stride);
  return kept ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return sweep_all(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ogive-sweep: %s\n%s", error.what(), kUsage);
    return 2;
  }
}
