// Processors on a system that has neither affinity nor quotas to read, such as macOS.
#include <thread>

#include "os/os.hpp"

namespace ogive::os {

std::int32_t usable_processors() {
  return static_cast<std::int32_t>(std::thread::hardware_concurrency());
}

void spread_this_thread() {}

}  // namespace ogive::os
