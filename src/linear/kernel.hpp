// What a matrix kernel provides, and choosing one.
//
// Kernels read the weights where they lie. It is the tokens that are packed, into a workspace, a
// batch at a time. The sums are float32, and stay in the workspace until they are complete.
#pragma once

#include <span>

#include "cpu/backend.hpp"
#include "linear/weights.hpp"

namespace ogive::cpu::linear {

// Tokens or sums in the workspace, in an order that a Packing defines. There is room for a float
// for each feature of each token, once the tokens are padded.
struct Packed {
  float* data;
  std::int64_t tokens;
  std::int64_t features;    // that there is room for
  std::int64_t offset = 0;  // the feature that counts as the first

  [[nodiscard]] OGIVE_SHARED Packed from(std::int64_t feature) const {
    return {data, tokens, features, offset + feature};
  }
};

// How a kernel takes its tokens and leaves its sums. The matrices have a row for each token.
struct Packing {
  // Packs the features that will meet a weight's inputs from `first_input` on.
  void (*pack)(const Rows& x, const Weight& weight, std::int64_t first_input, const Packed& tokens);
  // Packs `count` sums as the tokens of the next layer. Null if they are in that form already.
  void (*repack)(const Packed& sums, std::int64_t count, const Weight& weight,
                 std::int64_t first_input, const Packed& tokens);
  // Starts `count` sums of every token at the bias, or at zero if the bias has no rows.
  void (*fill)(const Matrix& bias, std::int64_t count, const Packed& sums);
  // sums = act(x), or act(x) * sums if the formula is gated.
  void (*activate)(const Formula& formula, const Packed& x, const Packed& sums, std::int64_t count);
  void (*store)(const Packed& sums, const Rows& y);
};

// What a kernel is chosen by.
struct Request {
  std::int64_t tokens;
  const WeightFormat* format;
  bool all_bfloat16;  // x and every matrix of the call, so activations may be rounded to it
  bool column_major;  // as weights stored [out, in] are
};

struct Kernel {
  // Whether the processor has what the kernel needs beyond its target. Null if that is nothing.
  bool (*available)();
  // Kernels that take requests which differ only in `column_major` must share a Packing, and
  // those for int8 formats must all leave their sums as rows.
  bool (*takes)(const Request& request);
  int mr, nr;  // the tokens and the outputs in its largest tile of registers
  const Packing* packing;
  // sums += tokens @ slice. Both are given from the slice's first feature.
  void (*multiply)(const Packed& tokens, const Weight& weight, const Slice& slice,
                   const Packed& sums);
  // Whether it beats the later kernels on this processor. Null if it always does.
  bool (*faster)() = nullptr;
};

// A row of kernels/list.hpp.
struct ListedKernel {
  const char* name;
  int target;  // its place in OGIVE_CPU_TARGETS
  const Kernel* kernel;
};

// In order of preference within each target.
std::span<const ListedKernel> listed_kernels();

// Whether this processor can run one of those rows.
bool is_available(const ListedKernel& row);

// Where a call runs. Tests and benchmarks can force a kernel, for the requests that it takes.
struct Processor {
  const Backend* backend = nullptr;  // null in a call for the one that ogive_isa() names
  const Kernel* forced = nullptr;
};

const Kernel& select(const Processor& processor, const Request& request);

}  // namespace ogive::cpu::linear
