// The C entry points of the thread pool.
#include "api/error.hpp"
#include "cpu/thread_pool.hpp"

using namespace ogive;

const ogive_executor* ogive_thread_pool() { return &cpu::thread_pool(); }

ogive_status ogive_set_num_threads(int32_t count) {
  if (count < 1 || count > cpu::kMaxThreads) {
    return fail(OGIVE_INVALID_ARGUMENT, "the number of threads must be from 1 to %d, not %d",
                cpu::kMaxThreads, count);
  }
  cpu::set_thread_count(count);
  return OGIVE_OK;
}

int32_t ogive_get_num_threads() { return cpu::thread_count(); }
