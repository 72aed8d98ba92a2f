#include "cpu/backend.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "core/remembered.hpp"
#include "cpu/fp_state.hpp"

#ifdef __x86_64__
#include "cpu/x86.hpp"
#endif

namespace ogive::cpu {
namespace {

#define OGIVE_PLACE(target) k_##target,
enum Place : int { OGIVE_CPU_TARGETS(OGIVE_PLACE) };
#define OGIVE_BACKEND(target) {#target, k_##target, target::run_part},
constexpr Backend kBackends[] = {OGIVE_CPU_TARGETS(OGIVE_BACKEND)};

std::size_t count_available() {
#ifdef __x86_64__
  if (!has_avx2_target()) return k_avx2;
  if (!has_avx512_target()) return k_avx512;
#endif
  return std::size(kBackends);
}

const Backend* choose() {
  const std::span<const Backend> available = available_backends();
  const char* cap = std::getenv("OGIVE_ISA");
  if (cap == nullptr || *cap == '\0') return &available.back();
  // One order for all architectures, so that a cap means something on each.
  static constexpr std::string_view kByWidth[] = {"scalar", "neon", "avx2", "avx512"};
  const auto rank = [](const char* name) {
    return std::find(std::begin(kByWidth), std::end(kByWidth), name);
  };
  if (rank(cap) == std::end(kByWidth)) return nullptr;
  return &*std::find_if(available.rbegin(), available.rend(),
                        [&](const Backend& backend) { return rank(backend.name) <= rank(cap); });
}

// Fewer elements than this take less time than handing them to another thread.
constexpr std::int64_t kGrain = 1 << 14;

std::int64_t count_parts(const Job& job, const ogive_executor* executor) {
  const std::int64_t grains = job.rows * job.cols() / kGrain;
  if (executor == nullptr || grains < 2) return 1;
  const std::int64_t threads = executor->threads(executor->context);
  if (threads < 2) return 1;
  // Smaller parts let the other threads cover for a late one. Sums want wide strips instead.
  const bool plenty = grains >= 8 * threads && !job.formula.sums();
  return plenty ? 4 * threads : std::min(threads, grains);
}

}  // namespace

std::span<const Backend> available_backends() {
  static constinit Remembered<std::size_t> count;
  return {kBackends, count.get(count_available)};
}

const Backend* chosen_backend() {
  static constinit Remembered<const Backend*> chosen;
  return chosen.get(choose);
}

bool stalls_on_subnormals() {
#ifdef __x86_64__
  static constinit Remembered<bool> stalls;
  return stalls.get([] { return Cpuid(0).ebx != signature_AMD_ebx; });
#else
  return false;
#endif
}

void run(const Backend& backend, const Job& job, const ogive_executor* executor) {
  struct Work {
    const Backend& backend;
    const Job& job;
    std::int64_t parts;
  } work = {backend, job, count_parts(job, executor)};
  const auto task = [](void* argument, std::int64_t index) {
    const Work& work = *static_cast<const Work*>(argument);
    const Formula& f = work.job.formula;
    // Tables of correctly rounded values are shared with later calls.
    const DefaultFpState state(f.flush && f.value != kLeaningValue);
    work.backend.run(work.job, {index, work.parts});
  };
  if (work.parts == 1) return task(&work, 0);
  executor->run(executor->context, work.parts, task, &work);
}

}  // namespace ogive::cpu
