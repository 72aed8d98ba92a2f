#include "api/layers.hpp"

#include <cinttypes>
#include <optional>

#include "api/arguments.hpp"
#include "api/error.hpp"
#include "api/overlap.hpp"
#include "api/quantized.hpp"
#include "cpu/share.hpp"
#include "linear/quantized.hpp"

namespace ogive {
namespace {

using cpu::linear::Matrix;

std::optional<Matrix> as_matrix(const Array& a) {
  Matrix m = {static_cast<std::byte*>(a.data), 1, a.extent_from_end(1), 0, 0, a.dtype};
  const bool empty = a.empty();
  if (!empty) m.col_stride = a.stride_from_end(1);
  for (int axis = a.rank - 2; axis >= 0; --axis) {
    const std::int64_t stride = empty ? 0 : a.byte_stride(axis);
    if (m.rows == 1) m.row_stride = stride;
    if (a.shape[axis] > 1 && stride != m.rows * m.row_stride) return std::nullopt;
    if (__builtin_mul_overflow(m.rows, a.shape[axis], &m.rows)) return std::nullopt;
  }
  return m;
}

ogive_status mismatch(const Described& a, const Described& b, const char* rule, const char* note) {
  return fail(OGIVE_INVALID_ARGUMENT, "%s has shape %s but %s has shape %s: %s%s", a.name,
              ShapeText(a.shape, a.rank).text, b.name, ShapeText(b.shape, b.rank).text, rule, note);
}

}  // namespace

bool has_evenly_spaced_rows(const Array& array) { return as_matrix(array).has_value(); }

ogive_status read_matrix(const Array* a, const char* name, Matrix& matrix) {
  if (a == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "%s is null", name);
  OGIVE_TRY(check_array(*a));
  if (a->dtype != OGIVE_FLOAT32 && a->dtype != OGIVE_BFLOAT16 && a->dtype != OGIVE_FLOAT16) {
    return fail(OGIVE_UNSUPPORTED,
                "%s is %s, but matrix products take float32, bfloat16 or float16", a->name,
                name_of(a->dtype));
  }
  if (a->rank == 0) return fail(OGIVE_INVALID_ARGUMENT, "%s has no axes", a->name);
  const std::optional<Matrix> read = as_matrix(*a);
  if (!read) {
    return fail(OGIVE_UNSUPPORTED, "the rows of %s, which has shape %s, are not evenly spaced",
                a->name, ShapeText(a->shape, a->rank).text);
  }
  matrix = *read;
  return OGIVE_OK;
}

ogive_status read_weight(const Array* a, const char* name, bool out_in, Matrix& matrix) {
  if (a != nullptr && a->rank != 2) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s must be a matrix, but has shape %s", name,
                ShapeText(a->shape, a->rank).text);
  }
  OGIVE_TRY(read_matrix(a, name, matrix));
  if (std::max(matrix.rows, matrix.cols) > cpu::linear::kMaxWidth) {
    return fail(OGIVE_UNSUPPORTED, "%s has shape %s, and the limit on a side is %" PRId64, name,
                ShapeText(a->shape, 2).text, cpu::linear::kMaxWidth);
  }
  if (out_in) matrix = matrix.transposed();
  return OGIVE_OK;
}

ogive_status CheckedLayer::read(const char* name, const LayerArrays& arrays, bool out_in) {
  name_ = name;
  arrays_ = arrays;
  out_in_ = out_in;
  if (arrays.quantized == nullptr) {
    OGIVE_TRY(read_weight(arrays.weight, name, out_in, weight));
  } else if (arrays.weight != nullptr) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s is given twice, as floats and quantised", name);
  } else {
    OGIVE_TRY(read_quantized(arrays.quantized, name, weight));
  }
  shape_[0] = out_in ? outputs() : inputs();
  shape_[1] = out_in ? inputs() : outputs();
  if (arrays.bias == nullptr) return OGIVE_OK;
  OGIVE_TRY(read_matrix(arrays.bias, "a bias", bias));
  return require(bias.rows == 1 && bias.cols == outputs(), *arrays.bias,
                 "a bias has one value for each output");
}

ogive_status CheckedLayer::require(bool holds, const Described& other, const char* rule) const {
  if (holds) return OGIVE_OK;
  return mismatch(other, described(), rule,
                  out_in_ ? ", and matrices are [out, in]" : ", and matrices are [in, out]");
}

ogive_status CheckedLayer::check_apart(const Array& written) const {
  for (const Array* array : {arrays_.weight, arrays_.bias}) {
    if (array != nullptr) OGIVE_TRY(ogive::check_apart(written, *array));
  }
  if (!format().quantized) return OGIVE_OK;
  return ogive::check_apart(
      written, ByteArray(name_, weight.data, cpu::linear::QuantizedLayout(weight).bytes()));
}

ogive_status read_tokens(const MatrixCall& call, const CheckedLayer& first,
                         const CheckedLayer& last, CallTokens& tokens) {
  auto& [x, y, mask] = tokens;
  OGIVE_TRY(read_matrix(call.x, "x", x));
  OGIVE_TRY(read_matrix(call.y, "y", y));
  OGIVE_TRY(first.require(x.cols == first.inputs(), *call.x, "x needs a column for each input"));
  const int rank = call.x->rank;
  if (call.y->rank != rank || !std::equal(call.x->shape, call.x->shape + rank - 1, call.y->shape)) {
    return mismatch(*call.y, *call.x, "they may differ only in the last axis", "");
  }
  OGIVE_TRY(
      last.require(y.cols == last.outputs(), *call.y, "the result has a column for each output"));
  const cpu::Range rows = cpu::share(x.rows, 1, call.tokens);
  mask = call.options.mask != nullptr ? call.options.mask + rows.begin : nullptr;
  x = x.part(rows.begin, rows.end - rows.begin, 0, x.cols);
  y = y.part(rows.begin, rows.end - rows.begin, 0, y.cols);
  return OGIVE_OK;
}

ogive_status check_apart(const Array& written, const Array& other) {
  if (!overlaps(written, other)) return OGIVE_OK;
  return fail(OGIVE_INVALID_ARGUMENT, "%s overlaps %s", written.name, other.name);
}

ogive_status check_writable(const Array& array) {
  if (!overlaps_itself(array)) return OGIVE_OK;
  return fail(OGIVE_INVALID_ARGUMENT, "the elements of %s overlap one another", array.name);
}

ogive_status check_memory(const MatrixCall& call, std::initializer_list<const CheckedLayer*> layers,
                          std::span<std::byte> workspace, std::size_t least, const char* sizer) {
  if (workspace.size() < least) {
    return fail(OGIVE_INVALID_ARGUMENT, "the workspace has %zu bytes but needs %zu; ask %s",
                workspace.size(), least, sizer);
  }
  const ByteArray scratch("the workspace", workspace.data(), std::ssize(workspace));
  OGIVE_TRY(check_array(scratch));
  const Array& x = *call.x;
  const Array& y = *call.y;
  OGIVE_TRY(check_writable(y));
  const bool in_place = x.extent_from_end(1) == y.extent_from_end(1) && coincides(x, y);
  if (!in_place && overlaps(x, y)) {
    return fail(OGIVE_INVALID_ARGUMENT,
                "%s partly overlaps x; it must be exactly that array or apart from it", y.name);
  }
  OGIVE_TRY(check_apart(scratch, x));
  OGIVE_TRY(check_apart(scratch, y));
  if (call.options.mask != nullptr) {
    const ByteArray mask("the mask", call.options.mask, as_matrix(x).value_or(Matrix{}).rows);
    OGIVE_TRY(check_array(mask));
    OGIVE_TRY(check_apart(scratch, mask));
    OGIVE_TRY(check_apart(y, mask));
  }
  for (const CheckedLayer* layer : layers) {
    OGIVE_TRY(layer->check_apart(scratch));
    OGIVE_TRY(layer->check_apart(y));
  }
  return OGIVE_OK;
}

ogive_status read_workspace(void* data, std::size_t bytes, std::span<std::byte>& workspace) {
  if (bytes > PTRDIFF_MAX) {
    return fail(OGIVE_INVALID_ARGUMENT, "workspace_bytes, %zu, overflows the address space", bytes);
  }
  workspace = {static_cast<std::byte*>(data), bytes};
  return OGIVE_OK;
}

ogive_status check_workspace_query(std::int64_t tokens, const std::size_t* bytes) {
  if (bytes == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "bytes is null");
  if (tokens >= 0) return OGIVE_OK;
  return fail(OGIVE_INVALID_ARGUMENT, "tokens must not be negative, but is %" PRId64, tokens);
}

}  // namespace ogive
