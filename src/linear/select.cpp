#include <algorithm>
#include <array>

#include "core/remembered.hpp"
#include "linear/kernels/list.hpp"

namespace ogive::cpu::linear {
namespace {

#define OGIVE_NUMBER(target) k_##target,
enum TargetNumber : int { OGIVE_CPU_TARGETS(OGIVE_NUMBER) };
#define OGIVE_ROW(target, name) ListedKernel{#target "/" #name, k_##target, &target::name},
constexpr std::array kKernels = {OGIVE_KERNELS(OGIVE_ROW)};

bool can_run(const ListedKernel& row) {
  return row.target < std::ssize(available_backends()) &&
         (row.kernel->available == nullptr || row.kernel->available());
}

}  // namespace

std::span<const ListedKernel> listed_kernels() { return kKernels; }

// Each row is asked alone, so that AMX is not requested by a process that has no use for it.
bool is_available(const ListedKernel& row) {
  static constinit Remembered<bool> rows[kKernels.size()];
  return rows[&row - kKernels.data()].get([&] { return can_run(row); });
}

const Kernel& select(const Processor& processor, const Request& request) {
  const Kernel* const forced = processor.forced;
  if (forced != nullptr && forced->takes(request)) return *forced;
  // A block's matrices may differ in layout, and must share a Packing even if one's is forced.
  Request transposed = request;
  transposed.column_major = !request.column_major;
  const bool must_match = forced != nullptr && forced->takes(transposed);
  // Every target has kernels that need nothing more, and that between them take every request.
  return *std::find_if(kKernels.begin(), kKernels.end(), [&](const ListedKernel& row) {
            const Kernel& kernel = *row.kernel;
            if (row.target != processor.backend->target || !kernel.takes(request) ||
                !is_available(row))
              return false;
            if (must_match) return kernel.packing == forced->packing;
            return kernel.faster == nullptr || kernel.faster();
          })->kernel;
}

}  // namespace ogive::cpu::linear
