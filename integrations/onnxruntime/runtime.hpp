// The part of ONNX Runtime's C API that the operators use, with exceptions for errors.
//
// The runtime's C++ header is not used: it calls whatever its own version has, and this library
// must also load in runtimes older than the headers that it was built with.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ogive/ogive.h"

namespace ogive::onnx {

// Set when the library is first registered.
inline const OrtApi* api = nullptr;

// Throws the status's message, if there is one.
void succeed(OrtStatus* status);

// The text that `get(buffer, size)` gives. It is asked first for the size, final zero included.
template <class Get>
std::string read_string(const Get& get) {
  std::size_t size = 0;
  succeed(get(nullptr, &size));
  std::string text(size, '\0');
  succeed(get(text.data(), &size));
  text.pop_back();
  return text;
}

// A tensor that the runtime owns.
struct Tensor {
  explicit Tensor(const OrtValue* value);

  // A row for each position on the leading axes. It must be float32.
  ogive_view matrix() const;
  std::string shape_text() const;

  void* data = nullptr;
  ONNXTensorElementDataType type{};
  std::vector<std::int64_t> shape;
};

// A node of the graph, while its kernel is being made.
class Node {
 public:
  explicit Node(const OrtKernelInfo* info) : info_(info) {}

  std::string string_attribute(const char* name) const;
  std::optional<std::int64_t> int_attribute(const char* name) const;
  std::optional<float> float_attribute(const char* name) const;
  std::optional<Tensor> constant_input(std::size_t index) const;

 private:
  const OrtKernelInfo* info_;
};

// One run of a kernel: its tensors, and the runtime's threads and memory.
class Call {
 public:
  Call(OrtKernelContext* context, std::int32_t threads);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  std::optional<Tensor> optional_input(std::size_t index) const;
  Tensor input(std::size_t index) const { return optional_input(index).value(); }
  ogive_view output(const std::vector<std::int64_t>& shape) const;

  const ogive_executor* executor() const { return &executor_; }
  // Memory that lasts as long as the call. It may be asked for once.
  void* workspace(std::size_t bytes);
  // Throws if Ogive refused the call, or if the runtime could not run its tasks.
  void finish(ogive_status status);

 private:
  static void run(void* self, std::int64_t count, void (*task)(void*, std::int64_t),
                  void* argument);

  OrtKernelContext* context_;
  std::int32_t threads_;
  ogive_executor executor_;
  OrtStatus* failure_ = nullptr;
  OrtAllocator* allocator_ = nullptr;
  void* workspace_ = nullptr;
};

// What runs one node. Several threads may call `compute` at once.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void compute(Call& call) const = 0;
};

struct Input {
  ONNXTensorElementDataType type;
  OrtCustomOpInputOutputCharacteristic presence;
};

struct Operator {
  const char* name;
  std::vector<Input> inputs;
  std::unique_ptr<Kernel> (*create)(const Node& node);
};

const std::vector<Operator>& operators();

}  // namespace ogive::onnx
