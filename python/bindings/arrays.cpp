#include "arrays.hpp"

namespace ogive::python {
namespace {

struct Format {
  std::uint8_t code;  // DLDataTypeCode
  std::uint8_t bits;
  ogive_dtype dtype;
};

constexpr Format kFormats[] = {{2, 32, OGIVE_FLOAT32},     {2, 64, OGIVE_FLOAT64},
                               {2, 16, OGIVE_FLOAT16},     {4, 16, OGIVE_BFLOAT16},
                               {10, 8, OGIVE_FLOAT8_E4M3}, {12, 8, OGIVE_FLOAT8_E5M2},
                               {0, 8, OGIVE_INT8},         {1, 8, OGIVE_UINT8}};

}  // namespace

std::optional<ogive_dtype> dlpack_dtype(nb::dlpack::dtype type) {
  for (const Format& format : kFormats) {
    if (type == nb::dlpack::dtype{format.code, format.bits, 1}) return format.dtype;
  }
  return std::nullopt;
}

Buffer described_buffer(nb::handle owner, const nb::dlpack::dltensor& tensor, const char* name) {
  const std::optional<ogive_dtype> dtype = dlpack_dtype(tensor.dtype);
  if (!dtype) {
    raise(PyExc_TypeError, "%s holds %S data: convert it to real floats", name,
          nb::getattr(owner, "dtype", nb::str("other")).ptr());
  }
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank) {
    raise(PyExc_ValueError, "%s has %d axes, and the most is %d", name, tensor.ndim, kMaxRank);
  }
  Buffer buffer(name, owner);
  buffer.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  buffer.dtype = *dtype;
  buffer.device = tensor.device;
  buffer.rank = tensor.ndim;
  std::int64_t dense = 1;  // with no strides, the axes lie in C's order
  for (int axis = buffer.rank - 1; axis >= 0; --axis) {
    buffer.extents[axis] = tensor.shape[axis];
    buffer.strides[axis] =
        (tensor.strides != nullptr ? tensor.strides[axis] : dense) * size_of(*dtype);
    dense *= tensor.shape[axis];
  }
  return buffer;
}

}  // namespace ogive::python
