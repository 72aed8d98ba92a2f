#include "api/arguments.hpp"

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "api/error.hpp"
#include "cpu/backend.hpp"

namespace ogive {
namespace {

// Far more than any memory, and small enough that sums of a few offsets fit.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60;

ogive_status check_scale(const Array& a) {
  if (!is_scaled(a.dtype) && a.scale != 0 && a.scale != 1) {
    return fail(OGIVE_UNSUPPORTED, "%s has a scale, but only 8-bit types take one, not %s", a.name,
                name_of(a.dtype));
  }
  if (is_scaled(a.dtype) && !(a.scale > 0 && std::isfinite(a.scale))) {
    return fail(OGIVE_INVALID_ARGUMENT, "the scale of %s must be finite and positive, not %g",
                a.name, a.scale);
  }
  if (a.zero_point == 0) return OGIVE_OK;
  if (a.dtype != OGIVE_INT8 && a.dtype != OGIVE_UINT8) {
    return fail(OGIVE_UNSUPPORTED, "%s has a zero point, but only int8 and uint8 take one, not %s",
                a.name, name_of(a.dtype));
  }
  const int lowest = a.dtype == OGIVE_INT8 ? -128 : 0;
  if (a.zero_point < lowest || a.zero_point > lowest + 255) {
    return fail(OGIVE_INVALID_ARGUMENT, "the zero point of %s is %d, which %s cannot hold", a.name,
                int{a.zero_point}, name_of(a.dtype));
  }
  return OGIVE_OK;
}

bool fits_in_memory(const Array& a) {
  std::int64_t count = 1;
  auto first = reinterpret_cast<std::uintptr_t>(a.data);
  std::uintptr_t last = first;
  if (__builtin_add_overflow(last, size_of(a.dtype), &last)) return false;
  for (int i = 0; i < a.rank; ++i) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(count, a.shape[i], &count) || count > kMaxBytes ||
        __builtin_mul_overflow(a.shape[i] - 1, a.strides[i], &reach) ||
        __builtin_mul_overflow(reach, a.stride_bytes, &reach)) {
      return false;
    }
    std::uintptr_t& end = reach < 0 ? first : last;
    if (__builtin_add_overflow(end, reach, &end)) return false;
  }
  return last - first <= kMaxBytes;
}

}  // namespace

const Array* ViewArray::read(const char* argument, const ogive_view* view) {
  if (view == nullptr) return nullptr;
  extents_[0] = view->rows;
  extents_[1] = view->cols;
  // Nothing bounds the strides of an empty view, so no arithmetic may see them.
  const bool empty = view->rows == 0 || view->cols == 0;
  steps_[0] = empty ? 0 : view->row_stride;
  steps_[1] = empty ? 0 : view->col_stride;
  Array& array = *this;
  array = {argument,    view->data,       2,          extents_, steps_, size_of(view->dtype),
           view->dtype, view->zero_point, view->scale};
  return this;
}

ogive_status read_growing(const GrowingStruct& kind, const void* from, std::span<std::byte> to) {
  constexpr std::size_t kMaxSize = 4096;
  std::size_t size = 0;
  std::memcpy(&size, from, sizeof size);
  if (size < kind.least_size || size > kMaxSize) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s.size is %zu; start from %s", kind.name, size,
                kind.initialiser);
  }
  const std::size_t known = std::min(size, to.size());
  const auto* bytes = static_cast<const char*>(from);
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
    return fail(OGIVE_UNSUPPORTED, "%s sets a field that is newer than this library (%s)",
                kind.name, ogive_version());
  }
  std::memcpy(to.data(), from, known);
  return OGIVE_OK;
}

ogive_status read_options(const ogive_options* from, ogive_options& to) {
  constexpr GrowingStruct kOptions = {"options", "OGIVE_OPTIONS_INIT",
                                      offsetof(ogive_options, scales) + sizeof(void*)};
  to = {};
  if (from == nullptr) return OGIVE_OK;
  return read_growing(kOptions, from, std::as_writable_bytes(std::span(&to, 1)));
}

ogive_status check_array(const Array& a) {
  if (a.dtype < 0 || a.dtype >= kDtypeCount) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s has the unknown dtype %d", a.name, int{a.dtype});
  }
  if (a.rank < 0 || a.rank > kMaxRank) {
    return fail(OGIVE_UNSUPPORTED, "%s has %d axes, and the limit is %d", a.name, a.rank, kMaxRank);
  }
  OGIVE_TRY(check_scale(a));
  if (std::any_of(a.shape, a.shape + a.rank, [](std::int64_t extent) { return extent < 0; })) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s has a negative extent: %s", a.name,
                ShapeText(a.shape, a.rank).text);
  }
  if (a.empty()) return OGIVE_OK;
  if (a.data == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "the data of %s is null", a.name);
  if (!fits_in_memory(a)) {
    return fail(OGIVE_INVALID_ARGUMENT, "the shape %s and strides of %s overflow the address space",
                ShapeText(a.shape, a.rank).text, a.name);
  }
  return OGIVE_OK;
}

ogive_status check_cpu(const ogive_options& options, const cpu::Backend*& backend) {
  if (options.stream != nullptr) {
    return fail(OGIVE_UNSUPPORTED, "stream is for OGIVE_DEVICE_CUDA, but the device is the CPU");
  }
  const ogive_executor* executor = options.executor;
  if (executor != nullptr && (executor->run == nullptr || executor->threads == nullptr)) {
    return fail(OGIVE_INVALID_ARGUMENT, "executor needs both run and threads, but one is null");
  }
  if (backend == nullptr) backend = cpu::chosen_backend();
  if (backend != nullptr) return OGIVE_OK;
  const char* const cap = std::getenv("OGIVE_ISA");
  return fail(OGIVE_INVALID_ARGUMENT, "OGIVE_ISA is '%.40s', not scalar, neon, avx2 or avx512",
              cap != nullptr ? cap : "");
}

}  // namespace ogive
