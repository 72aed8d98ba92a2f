#include "api/error.hpp"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>

#include "os/os.hpp"

namespace ogive {
namespace {

OGIVE_THREAD_LOCAL char message[512];

}  // namespace

ogive_status fail(ogive_status status, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return status;
}

ShapeText::ShapeText(const std::int64_t* shape, int rank) {
  constexpr int kRoom = 32;  // for one more extent and the ending
  int used = 1;
  int axis = 0;
  for (; axis < rank && used < int{sizeof text} - kRoom; ++axis) {
    used += std::snprintf(text + used, kRoom, "%s%" PRId64, axis > 0 ? ", " : "", shape[axis]);
  }
  std::snprintf(text + used, sizeof text - used, "%s)",
                axis < rank ? ", ..."
                : rank == 1 ? ","
                            : "");
}

}  // namespace ogive

const char* ogive_last_error() { return ogive::message; }
