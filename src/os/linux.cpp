// Processors on Linux: the affinity, and a container's quota. Nothing here allocates, since any
// element-wise call may be the first to ask.
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <thread>

#include "core/job.hpp"
#include "core/text.hpp"
#include "os/os.hpp"

namespace ogive::os {
namespace {

std::int32_t saturated(std::int64_t count) {
  return static_cast<std::int32_t>(lesser(count, INT32_MAX));
}

// The start of the file root + mount + group + name, or nothing.
std::string_view read_file(const char* root, const char* mount, std::string_view group,
                           const char* name, std::span<char> buffer) {
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%s%s%.*s%s", root, mount, static_cast<int>(group.size()),
                group.data(), name);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t size = read(file, buffer.data(), buffer.size());
  close(file);
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

// A group's own quota, in version 2 of the interface (`unified`) or in version 1.
std::optional<std::int32_t> quota_of(const char* root, std::string_view group, bool unified) {
  char first[64];
  char second[64];
  std::string_view quota;
  std::string_view period;
  if (unified) {
    period = read_file(root, "/sys/fs/cgroup", group, "/cpu.max", first);
    quota = take_field(period, ' ');
  } else {
    quota = read_file(root, "/sys/fs/cgroup/cpu", group, "/cpu.cfs_quota_us", first);
    period = read_file(root, "/sys/fs/cgroup/cpu", group, "/cpu.cfs_period_us", second);
  }
  const auto allowed = positive_integer(quota);
  const auto each = positive_integer(period);
  if (!allowed || !each) return std::nullopt;
  return saturated(divide_up(*allowed, *each));
}

bool lists_cpu(std::string_view controllers) {
  while (!controllers.empty()) {
    if (take_field(controllers, ',') == "cpu") return true;
  }
  return false;
}

template <class Signature>
Signature* find_function(const char* name) {
  return reinterpret_cast<Signature*>(dlsym(RTLD_DEFAULT, name));
}

// With OMP_PROC_BIND, an OpenMP runtime in the process pins the main thread to its first place.
// Its places together are what the process was given. Without binding it has none.
void add_openmp_places(cpu_set_t& processors) {
  const auto count_places = find_function<int()>("omp_get_num_places");
  const auto count_processors = find_function<int(int)>("omp_get_place_num_procs");
  const auto list_processors = find_function<void(int, int*)>("omp_get_place_proc_ids");
  if (count_places == nullptr || count_processors == nullptr || list_processors == nullptr) return;
  for (int place = 0; place < count_places(); ++place) {
    int numbers[CPU_SETSIZE];
    const int count = count_processors(place);
    if (count > CPU_SETSIZE) continue;
    list_processors(place, numbers);
    for (const int number : std::span(numbers, count)) CPU_SET(number, &processors);
  }
}

// Those of the calling thread, the main thread and OpenMP.
std::optional<cpu_set_t> process_affinity() {
  cpu_set_t processors;
  cpu_set_t main_threads;
  if (sched_getaffinity(0, sizeof processors, &processors) != 0) return std::nullopt;
  if (sched_getaffinity(getpid(), sizeof main_threads, &main_threads) == 0) {
    CPU_OR(&processors, &processors, &main_threads);
  }
  if (std::getenv("OMP_PROC_BIND") != nullptr || std::getenv("OMP_PLACES") != nullptr ||
      std::getenv("GOMP_CPU_AFFINITY") != nullptr) {
    add_openmp_places(processors);
  }
  return processors;
}

std::int32_t processor_count() {
  if (const auto processors = process_affinity()) return CPU_COUNT(&*processors);
  return saturated(std::thread::hardware_concurrency());
}

}  // namespace

std::optional<std::int32_t> cpu_quota(const char* root) {
  char buffer[4096];
  std::string_view lines = read_file(root, "/proc/self", "", "/cgroup", buffer);
  std::optional<std::int32_t> tightest;
  while (!lines.empty()) {
    std::string_view group = take_field(lines, '\n');  // number:controllers:path
    take_field(group, ':');
    const std::string_view controllers = take_field(group, ':');
    if (!controllers.empty() && !lists_cpu(controllers)) continue;
    // A container may see only the end of its path, mounted as the top. That is read last.
    for (;; group = group.substr(0, group.rfind('/'))) {
      const auto quota = quota_of(root, group, controllers.empty());
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.find('/') == std::string_view::npos) break;
    }
  }
  return tightest;
}

std::int32_t usable_processors() {
  return std::min(processor_count(), cpu_quota().value_or(INT32_MAX));
}

void spread_this_thread() {
  if (const auto processors = process_affinity()) {
    sched_setaffinity(0, sizeof *processors, &*processors);
  }
}

}  // namespace ogive::os
