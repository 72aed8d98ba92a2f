#include "runtime.hpp"

#include <functional>
#include <new>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "ogive/common.hpp"

namespace ogive::onnx {
namespace {

// The runtime reports an attribute that is absent as an error.
bool found(OrtStatus* status) {
  api->ReleaseStatus(status);
  return status == nullptr;
}

}  // namespace

void succeed(OrtStatus* status) {
  if (status == nullptr) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(status, api->ReleaseStatus);
  throw std::runtime_error(api->GetErrorMessage(status));
}

Tensor::Tensor(const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  succeed(api->GetTensorTypeAndShape(value, &info));
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, void (*)(OrtTensorTypeAndShapeInfo*)> owner(
      info, api->ReleaseTensorTypeAndShapeInfo);
  std::size_t rank = 0;
  succeed(api->GetTensorElementType(info, &type));
  succeed(api->GetDimensionsCount(info, &rank));
  shape.resize(rank);
  succeed(api->GetDimensions(info, shape.data(), rank));
  succeed(api->GetTensorMutableData(const_cast<OrtValue*>(value), &data));
}

ogive_view Tensor::matrix() const {
  if (shape.empty()) return ogive_dense(data, OGIVE_FLOAT32, 1, 1);
  const std::int64_t rows =
      std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies<>());
  return ogive_dense(data, OGIVE_FLOAT32, rows, shape.back());
}

std::string Tensor::shape_text() const {
  std::string text;
  for (const std::int64_t size : shape) {
    if (!text.empty()) text += ", ";
    text += std::to_string(size);
  }
  return "[" + text + "]";
}

std::string Node::string_attribute(const char* name) const {
  return read_string([&](char* text, std::size_t* size) {
    return api->KernelInfoGetAttribute_string(info_, name, text, size);
  });
}

std::optional<std::int64_t> Node::int_attribute(const char* name) const {
  std::int64_t value = 0;
  if (!found(api->KernelInfoGetAttribute_int64(info_, name, &value))) return {};
  return value;
}

std::optional<float> Node::float_attribute(const char* name) const {
  float value = 0;
  if (!found(api->KernelInfoGetAttribute_float(info_, name, &value))) return {};
  return value;
}

std::optional<Tensor> Node::constant_input(std::size_t index) const {
  std::size_t count = 0;
  succeed(api->KernelInfo_GetInputCount(info_, &count));
  if (index >= count) return {};
  int is_constant = 0;
  const OrtValue* value = nullptr;
  succeed(api->KernelInfoGetConstantInput_tensor(info_, index, &is_constant, &value));
  if (is_constant == 0) return {};
  return Tensor(value);
}

Call::Call(OrtKernelContext* context, std::int32_t threads)
    : context_(context),
      threads_(threads),
      executor_{run, [](void* self) { return static_cast<Call*>(self)->threads_; }, this} {}

Call::~Call() {
  if (workspace_ != nullptr) allocator_->Free(allocator_, workspace_);
  if (allocator_ != nullptr) api->ReleaseAllocator(allocator_);
  api->ReleaseStatus(failure_);
}

std::optional<Tensor> Call::optional_input(std::size_t index) const {
  std::size_t count = 0;
  succeed(api->KernelContext_GetInputCount(context_, &count));
  const OrtValue* value = nullptr;
  if (index < count) succeed(api->KernelContext_GetInput(context_, index, &value));
  if (value == nullptr) return {};
  return Tensor(value);
}

ogive_view Call::output(const std::vector<std::int64_t>& shape) const {
  OrtValue* value = nullptr;
  succeed(api->KernelContext_GetOutput(context_, 0, shape.data(), shape.size(), &value));
  return Tensor(value).matrix();
}

void* Call::workspace(std::size_t bytes) {
  static const OrtMemoryInfo* const cpu = [] {
    OrtMemoryInfo* info = nullptr;
    succeed(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &info));
    return info;
  }();
  if (bytes == 0) return nullptr;
  succeed(api->KernelContext_GetAllocator(context_, cpu, &allocator_));
  succeed(api->AllocatorAlloc(allocator_, bytes, &workspace_));
  if (workspace_ == nullptr) throw std::bad_alloc();
  return workspace_;
}

void Call::finish(ogive_status status) {
  succeed(std::exchange(failure_, nullptr));
  check(status);
}

void Call::run(void* self, std::int64_t count, void (*task)(void*, std::int64_t), void* argument) {
  auto& call = *static_cast<Call*>(self);
  if (call.failure_ != nullptr) return;
  auto one = [&](std::size_t index) { task(argument, static_cast<std::int64_t>(index)); };
  call.failure_ = api->KernelContext_ParallelFor(
      call.context_,
      [](void* function, std::size_t index) { (*static_cast<decltype(one)*>(function))(index); },
      static_cast<std::size_t>(count), /*num_batch=*/0, &one);
}

}  // namespace ogive::onnx
