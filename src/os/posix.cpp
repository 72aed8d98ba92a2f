// Threads on Linux, macOS and their relatives.
#include <pthread.h>

#include <csignal>

#include "os/os.hpp"

namespace ogive::os {

// std::thread would allocate, and report a refusal by throwing.
bool start_thread(void (*body)()) {
  const auto enter = [](void* function) -> void* {
    reinterpret_cast<void (*)()>(function)();
    return nullptr;
  };
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // the new thread inherits the mask
  pthread_t thread;
  const bool started = pthread_create(&thread, nullptr, enter, reinterpret_cast<void*>(body)) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (started) pthread_detach(thread);
  return started;
}

void at_fork(void (*in_child)()) { pthread_atfork(nullptr, nullptr, in_child); }

}  // namespace ogive::os
