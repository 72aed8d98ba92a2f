#include "api/quantized.hpp"

#include <cinttypes>
#include <cstring>

#include "api/arguments.hpp"
#include "api/error.hpp"
#include "cpu/fp_state.hpp"
#include "linear/quantized.hpp"

namespace ogive {
namespace {

using cpu::linear::Matrix;
using cpu::linear::QuantizedHeader;

bool is_a_side(std::int64_t extent) { return extent >= 0 && extent <= cpu::linear::kMaxWidth; }

ogive_status check_length(const char* name, const void* stored, std::size_t bytes,
                          const Matrix& shape) {
  const std::int64_t needed = stored_bytes(shape);
  if (bytes != static_cast<std::uint64_t>(needed)) {
    return fail(OGIVE_INVALID_ARGUMENT,
                "%s has %zu bytes, but %" PRId64 " inputs by %" PRId64 " outputs take %" PRId64,
                name, bytes, shape.rows, shape.cols, needed);
  }
  return check_array(ByteArray(name, stored, needed));
}

}  // namespace

std::int64_t stored_bytes(const Matrix& matrix) {
  return cpu::linear::QuantizedLayout(matrix.rows, matrix.cols).bytes();
}

ogive_status read_quantized(const ogive_quantized* weight, const char* name, Matrix& matrix) {
  if (weight == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "%s is null", name);
  constexpr QuantizedHeader kKnown;
  QuantizedHeader header;
  std::memcpy(&header, static_cast<const void*>(weight), sizeof header);
  if (std::memcmp(header.magic, kKnown.magic, sizeof header.magic) != 0) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s does not begin as Ogive's int8 weights do", name);
  }
  if (header.version > kKnown.version) {
    return fail(OGIVE_UNSUPPORTED,
                "%s is in version %" PRIu64 " of the format, which is newer than this library (%s)",
                name, header.version, ogive_version());
  }
  if (header.version == 0 || !is_a_side(header.inputs) || !is_a_side(header.outputs) ||
      std::memcmp(header.zeros, kKnown.zeros, sizeof header.zeros) != 0) {
    return fail(OGIVE_INVALID_ARGUMENT, "the header of %s is damaged", name);
  }
  auto* const data = reinterpret_cast<std::byte*>(const_cast<ogive_quantized*>(weight));
  matrix = {data, header.inputs, header.outputs, 0, 0, OGIVE_INT8};
  return check_array(ByteArray(name, data, stored_bytes(matrix)));
}

ogive_status run_quantize(const Array* weight, bool out_in, void* stored, std::size_t bytes,
                          const ogive_executor* executor, const cpu::Backend* backend) {
  const cpu::DefaultFpState state;
  ogive_options options = {};
  options.executor = executor;
  OGIVE_TRY(check_cpu(options, backend));
  Matrix matrix = {};
  OGIVE_TRY(read_weight(weight, "weight", out_in, matrix));
  OGIVE_TRY(check_length("stored", stored, bytes, matrix));
  OGIVE_TRY(check_apart(ByteArray("stored", stored, stored_bytes(matrix)), *weight));
  const Matrix as_given = out_in ? matrix.transposed() : matrix;
  if (const std::int64_t at = cpu::linear::find_non_finite(*backend, as_given); at >= 0) {
    return fail(OGIVE_INVALID_ARGUMENT,
                "weight[%" PRId64 ", %" PRId64 "] is not finite, so it cannot be quantised",
                at / as_given.cols, at % as_given.cols);
  }
  cpu::linear::quantize(*backend, matrix, static_cast<std::byte*>(stored), executor);
  return OGIVE_OK;
}

ogive_status run_dequantize(const ogive_quantized* weight, const Array* matrix, bool out_in) {
  const cpu::DefaultFpState state;
  const cpu::Backend* backend = nullptr;
  OGIVE_TRY(check_cpu({}, backend));
  CheckedLayer layer;
  OGIVE_TRY(layer.read("weight", {.quantized = weight}, out_in));
  Matrix to = {};
  OGIVE_TRY(read_weight(matrix, "matrix", out_in, to));
  OGIVE_TRY(layer.require(to.rows == layer.inputs() && to.cols == layer.outputs(), *matrix,
                          "they must be the same"));
  OGIVE_TRY(check_writable(*matrix));
  OGIVE_TRY(layer.check_apart(*matrix));
  cpu::linear::dequantize(*backend, layer.weight.data, to);
  return OGIVE_OK;
}

}  // namespace ogive

using namespace ogive;

ogive_status ogive_quantized_size(int64_t inputs, int64_t outputs, size_t* bytes) {
  if (bytes == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "bytes is null");
  if (!is_a_side(inputs) || !is_a_side(outputs)) {
    return fail(OGIVE_INVALID_ARGUMENT,
                "inputs and outputs must be from 0 to %" PRId64 ", not %" PRId64 " and %" PRId64,
                cpu::linear::kMaxWidth, inputs, outputs);
  }
  *bytes = cpu::linear::QuantizedLayout(inputs, outputs).bytes();
  return OGIVE_OK;
}

ogive_status ogive_quantize_weight(const ogive_view* weight, void* stored, size_t bytes,
                                   const ogive_executor* executor) {
  ViewArray array;
  return run_quantize(array.read("weight", weight), false, stored, bytes, executor);
}

ogive_status ogive_quantized_open(const void* stored, size_t bytes,
                                  const ogive_quantized** weight) {
  constexpr const char* kName = "the quantised weight";
  if (weight == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "weight is null");
  if (bytes < sizeof(QuantizedHeader)) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s has %zu bytes, but its header alone takes %zu", kName,
                bytes, sizeof(QuantizedHeader));
  }
  const auto* const opened = static_cast<const ogive_quantized*>(stored);
  Matrix matrix = {};
  OGIVE_TRY(read_quantized(opened, kName, matrix));
  OGIVE_TRY(check_length(kName, stored, bytes, matrix));
  *weight = opened;
  return OGIVE_OK;
}

ogive_status ogive_quantized_verify(const ogive_quantized* weight) {
  const cpu::DefaultFpState state;
  Matrix matrix = {};
  OGIVE_TRY(read_quantized(weight, "weight", matrix));
  const std::int64_t output = cpu::linear::find_damage(matrix);
  if (output < 0) return OGIVE_OK;
  return fail(OGIVE_INVALID_ARGUMENT, "the quantised weight is damaged at output %" PRId64, output);
}

ogive_status ogive_quantized_shape(const ogive_quantized* weight, int64_t* inputs,
                                   int64_t* outputs) {
  if (inputs == nullptr || outputs == nullptr) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s is null", inputs == nullptr ? "inputs" : "outputs");
  }
  Matrix matrix = {};
  OGIVE_TRY(read_quantized(weight, "weight", matrix));
  *inputs = matrix.rows;
  *outputs = matrix.cols;
  return OGIVE_OK;
}

ogive_status ogive_dequantize_weight(const ogive_quantized* weight, const ogive_view* matrix) {
  ViewArray array;
  return run_dequantize(weight, array.read("matrix", matrix), false);
}
