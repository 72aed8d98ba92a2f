// Checking the operands of the matrix calls, which take arrays as the user holds them.
#pragma once

#include <initializer_list>
#include <span>

#include "api/call.hpp"
#include "linear/kernel.hpp"
#include "linear/mask.hpp"

namespace ogive {

struct LayerArrays {
  const Array* weight = nullptr;
  const ogive_quantized* quantized = nullptr;  // in place of `weight`
  const Array* bias = nullptr;  // after any axes of length 1, a value for each output

  [[nodiscard]] bool present() const { return weight != nullptr || quantized != nullptr; }
};

// What the linear and feed-forward calls have in common.
struct MatrixCall {
  ogive_activation activation = OGIVE_GELU;
  const Array* x = nullptr;  // of any rank, with the tokens evenly spaced
  const Array* y = nullptr;
  bool out_in = false;         // whether the matrices have a row for each output
  ogive_options options = {};  // `size` is not read
  cpu::linear::Processor processor;
  cpu::Part tokens = {0, 1};  // all are checked, but only this share of them is computed
};

// What a caller needs to know before it makes one.
struct MatrixSizes {
  std::size_t workspace_bytes;
  std::int64_t outputs;  // the columns of y
  double weights;        // the multiplications for each token
};

// An operand's name and shape, for messages.
struct Described {
  Described(const char* name, const std::int64_t* shape, int rank)
      : name(name), shape(shape), rank(rank) {}
  Described(const Array& array) : Described(array.name, array.shape, array.rank) {}

  const char* name;
  const std::int64_t* shape;
  int rank;
};

// A layer that has been checked by itself.
class CheckedLayer : public cpu::linear::Layer {
 public:
  CheckedLayer() : Layer() {}

  ogive_status read(const char* name, const LayerArrays& arrays, bool out_in);

  // Fails with both shapes unless `holds`. The message says how matrices are indexed.
  [[nodiscard]] ogive_status require(bool holds, const Described& other, const char* rule) const;

  [[nodiscard]] Described described() const { return {name_, shape_, 2}; }

  // Fails if its weights or its bias overlap something that the call writes.
  [[nodiscard]] ogive_status check_apart(const Array& written) const;

 private:
  const char* name_ = "";
  LayerArrays arrays_;
  bool out_in_ = false;
  std::int64_t shape_[2] = {};  // as the user gave it
};

// Whether the axes before the last can be taken as one.
bool has_evenly_spaced_rows(const Array& array);

// A float array as its last axis by all the others.
ogive_status read_matrix(const Array* array, const char* name, cpu::linear::Matrix& matrix);

// A float matrix of weights, with a row for each input.
ogive_status read_weight(const Array* array, const char* name, bool out_in,
                         cpu::linear::Matrix& matrix);

// The share of a call's tokens that it computes.
struct CallTokens {
  cpu::linear::Matrix x, y;
  const std::uint8_t* mask;  // a byte for each row, or null

  // Calls run(problem) on them, or on those that the mask keeps.
  template <class Problem, class Run>
  void compute(Problem problem, Run run) const {
    problem.x = x;
    problem.y = y;
    if (mask == nullptr) return run(problem);
    cpu::linear::run_kept(problem, mask, run);
  }
};

// Checks x against the layer that reads it, and y against the one that writes it.
ogive_status read_tokens(const MatrixCall& call, const CheckedLayer& first,
                         const CheckedLayer& last, CallTokens& tokens);

// Checks the workspace's size, and that nothing which the call writes overlaps anything else.
// `sizer` names the function that gives the size.
ogive_status check_memory(const MatrixCall& call, std::initializer_list<const CheckedLayer*> layers,
                          std::span<std::byte> workspace, std::size_t least, const char* sizer);

// The arguments of the C functions.
ogive_status read_workspace(void* data, std::size_t bytes, std::span<std::byte>& workspace);
ogive_status check_workspace_query(std::int64_t tokens, const std::size_t* bytes);

// Bytes as an array. It cannot be copied, since the array points into it.
class ByteArray : public Array {
 public:
  ByteArray(const char* name, const void* data, std::int64_t bytes)
      : Array{name, const_cast<void*>(data), 1, &extent_, &kStride, 1, OGIVE_UINT8},
        extent_(bytes) {}
  ByteArray(const ByteArray&) = delete;
  ByteArray& operator=(const ByteArray&) = delete;

 private:
  static constexpr std::int64_t kStride = 1;
  std::int64_t extent_;
};

// Fails if the arrays share a byte.
ogive_status check_apart(const Array& written, const Array& other);

// Fails if two of its elements share a byte.
ogive_status check_writable(const Array& array);

}  // namespace ogive
