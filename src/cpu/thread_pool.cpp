#include "cpu/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <new>
#include <thread>

#include "cpu/processors.hpp"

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

// The caller works too, and waits only for workers that have joined in, never for one to wake.
class Pool {
 public:
  void run(Batch& batch, int workers) {
    // A second caller, or a task that calls back, runs its batch alone.
    if (workers < 1 || busy_.exchange(true, std::memory_order_acquire)) return batch.drain();
    start(workers);
    publish(&batch, workers);
    wake_.notify_all();
    batch.drain();
    publish(nullptr, 0);
    while (batch.helpers != 0) std::this_thread::yield();
    busy_.store(false, std::memory_order_release);
  }

 private:
  // Calls tend to come in bursts, and waking a sleeper takes about this long.
  static constexpr std::chrono::microseconds kLinger{50};

  void publish(Batch* batch, int seats) {
    const std::lock_guard lock(mutex_);
    batch_ = batch;
    seats_ = seats;
  }

  // If the system refuses a thread, the others do its share.
  void start(int workers) {
    if (started_ >= workers) return;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // signals are for the program's own threads
    const auto body = [](void* pool) -> void* { static_cast<Pool*>(pool)->work(); };
    pthread_t thread;
    for (; started_ < workers && pthread_create(&thread, nullptr, body, this) == 0; ++started_) {
      pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  [[noreturn]] void work() {
    spread_this_thread();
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

[[gnu::constructor]] void create_pool() {
  constexpr auto kCreate = [] { pool = new (storage) Pool; };
  kCreate();
  pthread_atfork(nullptr, nullptr, kCreate);
}

std::atomic<std::int32_t> chosen_count = 0;

}  // namespace

std::int32_t thread_count() {
  if (std::int32_t unset = 0; chosen_count == 0) {
    chosen_count.compare_exchange_strong(unset, std::min(default_thread_count(), kMaxThreads));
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
