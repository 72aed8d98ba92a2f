#include "cpu/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <new>
#include <thread>

#include "core/text.hpp"
#include "os/os.hpp"

namespace ogive::cpu {
namespace {

using Task = void (*)(void* argument, std::int64_t index);

struct Batch {
  Task task;
  void* argument;
  std::int64_t count;
  std::atomic<std::int64_t> next = 0;
  std::atomic<int> helpers = 0;  // workers that are inside drain()

  void drain() {
    for (std::int64_t index = next++; index < count; index = next++) task(argument, index);
  }
};

void work_for_pool();

// The caller works too, and waits only for workers that have joined in, never for one to wake.
class Pool {
 public:
  void run(Batch& batch, int workers) {
    // A second caller, or a task that calls back, runs its batch alone.
    if (workers < 1 || busy_.exchange(true, std::memory_order_acquire)) return batch.drain();
    // If the system refuses a thread, the others do its share.
    while (started_ < workers && os::start_thread(work_for_pool)) ++started_;
    publish(&batch, workers);
    wake_.notify_all();
    batch.drain();
    publish(nullptr, 0);
    while (batch.helpers != 0) std::this_thread::yield();
    busy_.store(false, std::memory_order_release);
  }

  [[noreturn]] void work() {
    os::spread_this_thread();
    for (;;) {
      const auto until = std::chrono::steady_clock::now() + kLinger;
      while (seats_ == 0 && std::chrono::steady_clock::now() < until) std::this_thread::yield();
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [this] { return seats_ > 0; });
      Batch& batch = *batch_;
      --seats_;
      ++batch.helpers;
      lock.unlock();
      batch.drain();
      --batch.helpers;
    }
  }

 private:
  // Calls tend to come in bursts, and waking a sleeper takes about this long.
  static constexpr std::chrono::microseconds kLinger{50};

  void publish(Batch* batch, int seats) {
    const std::lock_guard lock(mutex_);
    batch_ = batch;
    seats_ = seats;
  }

  std::atomic<bool> busy_ = false;
  int started_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  Batch* batch_ = nullptr;
  std::atomic<int> seats_ = 0;  // how many more workers may join the batch
};

// The pool is never destroyed, since its workers outlive static destructors. A forked child has
// none of them, and perhaps a locked mutex, so it starts again in the same place.
alignas(Pool) std::byte storage[sizeof(Pool)];
Pool* pool = nullptr;

void work_for_pool() { pool->work(); }

[[gnu::constructor]] void create_pool() {
  constexpr auto kCreate = [] { pool = new (storage) Pool; };
  kCreate();
  os::at_fork(kCreate);
}

std::atomic<std::int32_t> chosen_count = 0;

}  // namespace

std::int32_t default_thread_count() {
  for (const char* variable : {"OGIVE_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* const value = std::getenv(variable);
    std::string_view list = value != nullptr ? value : "";
    // OpenMP's may be a list, whose first entry is for the outermost level.
    if (const auto count = positive_integer(take_field(list, ','))) {
      return static_cast<std::int32_t>(std::min<std::int64_t>(*count, kMaxThreads));
    }
  }
  return std::clamp(os::usable_processors(), 1, kMaxThreads);
}

std::int32_t thread_count() {
  if (std::int32_t unset = 0; chosen_count == 0) {
    chosen_count.compare_exchange_strong(unset, default_thread_count());
  }
  return chosen_count;
}

void set_thread_count(std::int32_t count) { chosen_count = count; }

const ogive_executor& thread_pool() {
  static constexpr ogive_executor kExecutor = {
      [](void* /*context*/, std::int64_t count, Task task, void* argument) {
        Batch batch = {task, argument, count};
        if (pool == nullptr) return batch.drain();  // called from an earlier static constructor
        pool->run(batch, static_cast<int>(std::min<std::int64_t>(count, thread_count())) - 1);
      },
      [](void* /*context*/) { return thread_count(); }, nullptr};
  return kExecutor;
}

}  // namespace ogive::cpu
