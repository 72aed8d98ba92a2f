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
using cpu::linear::QuantizedLayout;
using cpu::linear::Weight;

bool is_a_side(std::int64_t extent) { return extent >= 0 && extent <= cpu::linear::kMaxWidth; }

ogive_status check_length(const char* name, const void* stored, std::size_t bytes,
                          const Weight& shape) {
  const std::int64_t needed = QuantizedLayout(shape).bytes();
  if (bytes != static_cast<std::uint64_t>(needed)) {
    return fail(OGIVE_INVALID_ARGUMENT,
                "%s has %zu bytes, but %" PRId64 " inputs by %" PRId64 " outputs take %" PRId64,
                name, bytes, shape.rows, shape.cols, needed);
  }
  return check_array(ByteArray(name, stored, needed));
}

}  // namespace

std::int64_t stored_bytes(const Matrix& matrix) {
  return QuantizedLayout(cpu::linear::kNewestInt8, matrix.rows, matrix.cols).bytes();
}

ogive_status read_quantized(const ogive_quantized* weight, const char* name, Weight& matrix) {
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
  const cpu::linear::WeightFormat* const format = cpu::linear::kWeightFormats[header.version];
  if (!format->quantized || !is_a_side(header.inputs) || !is_a_side(header.outputs) ||
      header.zeros != kKnown.zeros ||
      (!format->checksummed && header.checksum != kKnown.checksum)) {
    return fail(OGIVE_INVALID_ARGUMENT, "the header of %s is damaged", name);
  }
  auto* const data = reinterpret_cast<std::byte*>(const_cast<ogive_quantized*>(weight));
  matrix = {{data, header.inputs, header.outputs, 0, 0, OGIVE_INT8}, format};
  return check_array(ByteArray(name, data, QuantizedLayout(matrix).bytes()));
}

ogive_status run_quantize(const Array* weight, bool out_in, void* stored, std::size_t bytes,
                          const ogive_executor* executor, const cpu::Backend* backend) {
  const cpu::DefaultFpState state;
  ogive_options options = {};
  options.executor = executor;
  OGIVE_TRY(check_cpu(options, backend));
  Matrix matrix = {};
  OGIVE_TRY(read_weight(weight, "weight", out_in, matrix));
  OGIVE_TRY(check_length("stored", stored, bytes, {matrix, &cpu::linear::kNewestInt8}));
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
  for (std::int64_t output = 0; to.rows != 0 && output < to.cols; ++output) {
    cpu::linear::dequantize(*backend, layer.weight, output,
                            to.transposed().part(output, 1, 0, to.rows));
  }
  return OGIVE_OK;
}

ogive_status run_look_up(const ogive_quantized* weight, const std::int64_t* indices,
                         const Array* rows) {
  const cpu::DefaultFpState state;
  const cpu::Backend* backend = nullptr;
  OGIVE_TRY(check_cpu({}, backend));
  CheckedLayer layer;
  OGIVE_TRY(layer.read("weight", {.quantized = weight}, /*out_in=*/true));
  Matrix to = {};
  OGIVE_TRY(read_matrix(rows, "rows", to));
  OGIVE_TRY(layer.require(to.cols == layer.inputs(), *rows, "a row has a value for each input"));
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(to.rows, sizeof *indices, &bytes)) {
    return fail(OGIVE_INVALID_ARGUMENT, "%" PRId64 " indices overflow the address space", to.rows);
  }
  const ByteArray index_bytes("indices", indices, bytes);
  OGIVE_TRY(check_array(index_bytes));
  OGIVE_TRY(check_writable(*rows));
  OGIVE_TRY(check_apart(*rows, index_bytes));
  OGIVE_TRY(layer.check_apart(*rows));
  for (const bool writing : {false, true}) {  // so that a bad index leaves `rows` as it was
    for (std::int64_t row = 0; row < to.rows; ++row) {
      const std::int64_t index = indices[row];
      if (index < 0 || index >= layer.outputs()) {
        return fail(OGIVE_INVALID_ARGUMENT,
                    "index %" PRId64 " is out of range for a table of %" PRId64 " rows", index,
                    layer.outputs());
      }
      if (!writing) continue;
      cpu::linear::dequantize(*backend, layer.weight, index, to.part(row, 1, 0, to.cols));
    }
  }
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
  *bytes = QuantizedLayout(cpu::linear::kNewestInt8, inputs, outputs).bytes();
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
  Weight matrix = {};
  OGIVE_TRY(read_quantized(opened, kName, matrix));
  OGIVE_TRY(check_length(kName, stored, bytes, matrix));
  *weight = opened;
  return OGIVE_OK;
}

ogive_status ogive_quantized_verify(const ogive_quantized* weight) {
  const cpu::DefaultFpState state;
  Weight matrix = {};
  OGIVE_TRY(read_quantized(weight, "weight", matrix));
  const cpu::Backend* backend = nullptr;
  OGIVE_TRY(check_cpu({}, backend));
  constexpr const char* kDamagedAt = "the quantised weight is damaged at %s %" PRId64;
  if (const std::int64_t input = cpu::linear::find_damaged_input(matrix); input >= 0) {
    return fail(OGIVE_INVALID_ARGUMENT, kDamagedAt, "input", input);
  }
  if (const std::int64_t output = cpu::linear::find_damaged_output(*backend, matrix); output >= 0) {
    return fail(OGIVE_INVALID_ARGUMENT, kDamagedAt, "output", output);
  }
  if (!matrix.format->checksummed) return OGIVE_OK;
  QuantizedHeader header;
  std::memcpy(&header, matrix.data, sizeof header);
  if (header.checksum ==
      cpu::linear::checksum_of(*backend, matrix.data, QuantizedLayout(matrix).bytes())) {
    return OGIVE_OK;
  }
  return fail(OGIVE_INVALID_ARGUMENT,
              "the quantised weight is damaged: its checksum does not match");
}

ogive_status ogive_quantized_shape(const ogive_quantized* weight, int64_t* inputs,
                                   int64_t* outputs) {
  if (inputs == nullptr || outputs == nullptr) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s is null", inputs == nullptr ? "inputs" : "outputs");
  }
  Weight matrix = {};
  OGIVE_TRY(read_quantized(weight, "weight", matrix));
  *inputs = matrix.rows;
  *outputs = matrix.cols;
  return OGIVE_OK;
}

ogive_status ogive_dequantize_weight(const ogive_quantized* weight, const ogive_view* matrix) {
  ViewArray array;
  return run_dequantize(weight, array.read("matrix", matrix), false);
}

ogive_status ogive_quantized_rows(const ogive_quantized* weight, const int64_t* indices,
                                  const ogive_view* rows) {
  ViewArray array;
  return run_look_up(weight, indices, array.read("rows", rows));
}
