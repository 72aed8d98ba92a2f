// Threads and processors on Windows.
#include <windows.h>

#include <bit>
#include <thread>

#include "os/os.hpp"

namespace ogive::os {

bool start_thread(void (*body)()) {
  // The thread would outlive a FreeLibrary, so the library that holds its code stays loaded.
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(body), &library);
  const auto enter = [](void* function) -> DWORD {
    reinterpret_cast<void (*)()>(function)();
    return 0;
  };
  const HANDLE thread = CreateThread(nullptr, 0, enter, reinterpret_cast<void*>(body), 0, nullptr);
  return thread != nullptr && CloseHandle(thread) != 0;
}

void at_fork(void (* /*in_child*/)()) {}

std::int32_t usable_processors() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  // The masks describe one group of 64 processors, so they count only if they restrict the process.
  if (GetProcessAffinityMask(GetCurrentProcess(), &own, &all) != 0 && own != all) {
    return std::popcount(own);
  }
  return static_cast<std::int32_t>(std::thread::hardware_concurrency());
}

// A thread starts with the process's affinity.
void spread_this_thread() {}

}  // namespace ogive::os
