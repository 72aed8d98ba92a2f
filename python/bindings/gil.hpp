// Calls during which other Python threads run.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace ogive::python {

// Returns call(), a C function that takes the GIL back before it returns.
//
// Before Python 3.14, a daemon thread that asks for the GIL while the interpreter exits is unwound
// by pthread_exit, which aborts the process in C++ frames. Here it sleeps, as it does in 3.14.
template <class Call>
auto retaking_gil(Call call) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  const auto result = call();
  guard.returned = true;
  return result;
}

// Returns work(), which must not throw or touch Python.
template <class Work>
auto without_gil(Work work) {
  return retaking_gil([&] {
    PyThreadState* const state = PyEval_SaveThread();
    const auto result = work();
    PyEval_RestoreThread(state);
    return result;
  });
}

}  // namespace ogive::python
