// A value that is worked out on first use, with no lock.
#pragma once

#include <atomic>

namespace ogive {

// A local static holds a lock while it is initialised, and a child that is forked at that moment
// waits for it for ever. Here, threads that come together each compute the value, which must
// therefore always be the same.
template <class T>
class Remembered {
 public:
  template <class Compute>
  T get(Compute compute) {
    if (!known_.load(std::memory_order_acquire)) {
      value_.store(compute(), std::memory_order_relaxed);
      known_.store(true, std::memory_order_release);
    }
    return value_.load(std::memory_order_relaxed);
  }

 private:
  std::atomic<T> value_{};
  std::atomic<bool> known_{false};
};

}  // namespace ogive
