#include "cuda/plan.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

namespace ogive::cuda {
namespace {

// Off the general path, chunks are counted in 32 bits, with room for a step past the last.
constexpr std::int64_t kMostChunks = std::numeric_limits<std::int32_t>::max();

// The least that memory moves at a time.
constexpr int kSectorBytes = 32;

int element_size(const Job& job, int slot) { return size_of(job.operand[slot].dtype); }

bool chunks_are_aligned(const Job& job, int slot, int chunk) {
  return job.aligned(slot, std::min(kVectorBytes, chunk * element_size(job, slot)));
}

// The operands in which every chunk of this many columns is aligned for the widest access.
unsigned vector_slots(const Job& job, int chunk) {
  unsigned slots = 0;
  for (int slot = 0; slot < kBiasGrad; ++slot) {
    if (job.formula.has(slot) && job.contiguous(slot) && chunks_are_aligned(job, slot, chunk)) {
      slots |= 1U << slot;
    }
  }
  return slots;
}

// The operands whose elements alternate with those of the next slot, in aligned chunks.
unsigned interleaved_slots(const Job& job, int chunk) {
  unsigned slots = 0;
  for (const int slot : {kX, kBias, kXGrad}) {
    if (!job.formula.has(slot) || !job.formula.has(slot + 1)) continue;
    const Operand& first = job.operand[slot];
    const Operand& second = job.operand[slot + 1];
    const int size = size_of(first.dtype);
    const auto gap =
        reinterpret_cast<std::intptr_t>(second.data) - reinterpret_cast<std::intptr_t>(first.data);
    if (first.dtype == second.dtype && gap == size && job.inner.stride[slot] == 2 * size &&
        job.inner.stride[slot + 1] == 2 * size &&
        job.outer[0].stride[slot] == job.outer[0].stride[slot + 1] &&
        chunks_are_aligned(job, slot, chunk)) {
      slots |= 1U << slot;
    }
  }
  return slots;
}

// Whether `Chunks` can describe every operand.
bool lies_in_chunks(const Job& job, int chunk) {
  const unsigned pairs = interleaved_slots(job, chunk);
  const unsigned wanted = job.formula.slots & ~kSumSlots & ~slot_bits(kScales);
  return (vector_slots(job, chunk) | pairs | pairs << 1) == wanted && job.outer_count <= 1 &&
         job.rows * (job.cols() / chunk) <= kMostChunks &&
         std::all_of(job.outer[0].stride, job.outer[0].stride + kBiasGrad,
                     [](std::int64_t stride) { return std::in_range<std::uint32_t>(stride); });
}

// All operands have the type of x, but a bias may be float32 and a forward result 8-bit.
bool has_vector_types(const Job& job) {
  const Formula& f = job.formula;
  const ogive_dtype storage = job.operand[kX].dtype;
  for (int slot = 0; slot < kBiasGrad; ++slot) {
    const ogive_dtype dtype = job.operand[slot].dtype;
    const bool float_column = (kColumnSlots >> slot & 1U) != 0 && dtype == OGIVE_FLOAT32;
    const bool quantised = slot == kY && !f.backward() && is_scaled(dtype);
    if (f.has(slot) && dtype != storage && !float_column && !quantised) return false;
  }
  return !is_scaled(storage);
}

bool is_exact(const Job& job) { return job.formula.value == kLeaningValue; }

Path choose_path(const Job& job, int chunk) {
  const Formula& f = job.formula;
  if (job.cols() < chunk || job.rows == 0 || !lies_in_chunks(job, chunk)) return Path::kGeneral;
  if (is_exact(job) && element_size(job, kX) == 1 && element_size(job, kY) == 1) {
    return Path::kVector;  // by a table
  }
  if (!has_vector_types(job)) return Path::kGeneral;
  if (is_exact(job) || f.value == kPreciseValue) return Path::kVector;
  // A chunk must start at the first of Philox's four words, and a scale be all in one launch.
  if (f.wide || f.stochastic || (f.random() && job.rows > 1 && job.cols() % 4 != 0) ||
      (f.has(kScales) && job.cols() % chunk != 0)) {
    return Path::kGeneral;
  }
  const auto fits = [&](const auto&... shapes) { return (shapes.fits(f.slots) || ...); };
  if (!fits(kVectorForward, kVectorBackward, kGatedBackwardShape)) return Path::kGeneral;
  const bool dense = fits(kDenseForward, kDenseGated, kDenseBackward, kDenseBackwardWithValue,
                          kDenseGatedBackward, kDenseGatedBackwardWithValue) &&
                     std::ranges::count(kInlined, f.activation) != 0 && f.value == kValue &&
                     !f.adjusted() && interleaved_slots(job, chunk) == 0 &&
                     !(f.has(kY) && is_scaled(job.operand[kY].dtype));
  return dense ? Path::kDense : Path::kVector;
}

Divisor divisor_of(std::int64_t divisor) {
  const auto shift = static_cast<std::uint32_t>(std::bit_width<std::uint64_t>(divisor - 1));
  return {static_cast<std::uint32_t>(divide_up(std::int64_t{1} << (31 + shift), divisor)), shift};
}

void describe_chunks(const Job& job, int chunk, Launch& launch) {
  launch.by_row = divisor_of(launch.per_row);
  launch.interleaved = interleaved_slots(job, chunk);
  for (int slot = 0; slot < kBiasGrad; ++slot) {
    if (!job.formula.has(slot)) continue;
    const bool second = (launch.interleaved << 1 >> slot & 1U) != 0;
    launch.chunks[slot] = {
        job.operand[slot].data + (second ? chunk - 1 : 0) * element_size(job, slot),
        static_cast<std::uint32_t>(job.outer[0].stride[slot]),
        static_cast<std::uint32_t>(chunk * job.inner.stride[slot])};
  }
  launch.keep_scale = static_cast<float>(job.formula.keep_scale);
  launch.limit = static_cast<float>(job.formula.limit);
  launch.up_offset = static_cast<float>(job.formula.up_offset);
}

// A team sums a strip of columns. The strips are as wide as leaves two blocks for each
// multiprocessor, and narrower than a sector only if some would otherwise have none.
void share_sums(const Job& job, const Device& device, int chunk, Launch& launch) {
  launch.walk = Walk::kSums;
  launch.cluster = device.clusters ? kClusterBlocks : 1;
  const int widest = kThreads * launch.cluster / kSumRuns;
  int across = widest;
  for (; across > 1; across /= 2) {
    const std::int64_t blocks = divide_up(launch.per_row, across) * launch.cluster;
    const bool splits_sector = across * chunk * element_size(job, kX) <= kSectorBytes;
    // A narrower strip takes more rows of each run at once, so the runs must have them.
    const bool has_rows = widest / across < divide_up(job.rows, kSumRuns);
    if (!has_rows || blocks >= device.multiprocessors * (splits_sector ? 1 : 2)) break;
  }
  launch.across_log2 = std::countr_zero<unsigned>(across);
  launch.teams = launch.tasks = divide_up(launch.per_row, across);
}

void share_scales(const Job& job, int chunk, Launch& launch) {
  const bool by_row = job.scale_block == 0;
  const std::int64_t chunks = divide_up(by_row ? job.cols() : job.scale_block, chunk);
  launch.walk = Walk::kScales;
  launch.per_row = by_row ? 1 : divide_up(job.cols(), job.scale_block);
  launch.count = job.rows * launch.per_row;
  launch.group_log2 = static_cast<int>(
      std::bit_width<std::uint64_t>(std::clamp<std::int64_t>(chunks, kLeastGroup, kThreads) - 1));
  launch.teams = launch.tasks = divide_up(launch.count, kThreads >> launch.group_log2);
}

std::int64_t table_tasks(const Launch& launch) {
  return divide_up(launch.count, kTableChunksInFlight * kTableThreads);
}

// A block reads 128 KB for a 16-bit table, so it must have at least as much other traffic.
bool takes_table(const Job& job, const Device& device, const Launch& launch) {
  if (launch.path == Path::kGeneral || !is_exact(job)) return false;
  return element_size(job, kX) == 1 ||
         (job.formula.usual_parameter && device.shared_bytes >= kTableBytes &&
          table_tasks(launch) >= 2 * device.multiprocessors);
}

void share_table(const Device& device, Launch& launch) {
  launch.walk = Walk::kTable;
  launch.threads = kTableThreads;
  launch.tasks = table_tasks(launch);
  launch.teams = std::min<std::int64_t>(launch.tasks, device.multiprocessors);
}

// A block takes a few tasks, over which its set-up is spread, but only while the blocks fill the
// GPU so many times that the last of them do not hold it up.
void share_elements(const Device& device, int chunk, Launch& launch) {
  constexpr int kRounds = 4;
  constexpr int kLeastBlocksEach = 32;
  launch.walk = Walk::kElements;
  launch.tasks =
      divide_up(launch.count, chunks_in_flight(chunk, launch.path == Path::kGeneral) * kThreads);
  const std::int64_t full = std::int64_t{kLeastBlocksEach} * device.multiprocessors;
  launch.teams = divide_up(launch.tasks, std::clamp<std::int64_t>(launch.tasks / full, 1, kRounds));
}

Launch plan_one(const Job& job, const Device& device, Path path, int chunk, std::int64_t first_col,
                std::int64_t end_col) {
  Launch launch = {};
  launch.path = path;
  launch.threads = kThreads;
  launch.cluster = 1;
  launch.first_col = first_col;
  launch.end_col = end_col;
  launch.per_row = divide_up(end_col - first_col, chunk);
  launch.count = job.rows * launch.per_row;
  if (job.formula.sums()) {
    share_sums(job, device, chunk, launch);
  } else if (job.formula.has(kScales)) {
    share_scales(job, chunk, launch);
  } else if (takes_table(job, device, launch)) {
    share_table(device, launch);
  } else {
    share_elements(device, chunk, launch);
  }
  launch.teams = std::min(launch.teams, device.most_teams);
  if (path == Path::kGeneral) {
    launch.vectors = vector_slots(job, chunk);
  } else {
    describe_chunks(job, chunk, launch);
  }
  return launch;
}

}  // namespace

Plan plan_launches(const Job& job, const Device& device) {
  Plan plan = {};
  if (!job.writes_anything()) return plan;
  const int chunk = kVectorBytes / element_size(job, kX);
  const Path path = choose_path(job, chunk);
  const std::int64_t split = path == Path::kGeneral ? 0 : job.cols() / chunk * chunk;
  if (split != 0) plan.launches[plan.count++] = plan_one(job, device, path, chunk, 0, split);
  if (split == 0 || split != job.cols()) {
    plan.launches[plan.count++] =
        plan_one(job, device, Path::kGeneral, kGeneralChunk, split, job.cols());
  }
  return plan;
}

}  // namespace ogive::cuda
