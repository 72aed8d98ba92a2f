// Correctly rounded narrow values from tables, which the float64 path fills.
#include <atomic>

#include "cpu/part.hpp"
#include "cpu/tile.hpp"
#include "os/os.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

// Writes the job's result for each code, given all the codes in order.
template <class In, class Out>
void tabulate(const Job& job, In* codes, Out* table) {
  constexpr int kCodes = 1 << 8 * sizeof(In);
  for (int code = 0; code < kCodes; ++code) codes[code] = static_cast<In>(code);
  Job all;
  all.formula = job.formula;
  all.operand[kX] = job.operand[kX];
  all.operand[kX].data = reinterpret_cast<std::byte*>(codes);
  all.operand[kY] = job.operand[kY];
  all.operand[kY].data = reinterpret_cast<std::byte*>(table);
  all.rows = 1;
  all.scale_block = 0;
  all.outer_count = 0;
  all.inner = {kCodes, {}};
  all.inner.stride[kX] = sizeof(In);
  all.inner.stride[kY] = sizeof(Out);
  run_by_formula(all, {0, 1});
}

// Scalar loads, which beat gathers on most processors. Codes come a word at a time and results go
// a vector at a time, which leaves the load and store units to the table.
template <class In, class Out>
void look_up_adjacent(const Out* table, const std::byte* x, std::byte* y, std::int64_t count) {
  using Results [[gnu::vector_size(16)]] = Out;
  constexpr int kGroup = sizeof(Results) / sizeof(Out);
  constexpr int kPerWord = sizeof(std::uint32_t) / sizeof(In);
  std::int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kGroup <= count; i += kGroup) {
    Results results = {};
    OGIVE_UNROLL
    for (int k = 0; k < kGroup; ++k) {
      const auto word = read<std::uint32_t>(x + i * sizeof(In), k / kPerWord);
      results[k] = table[static_cast<In>(word >> 8 * sizeof(In) * (k % kPerWord))];
    }
    __builtin_memcpy(y + i * sizeof(Out), &results, sizeof results);
  }
  for (; i < count; ++i) write(y, i, table[read<In>(x, i)]);
}

template <class In, class Out>
void look_up(const Job& job, cpu::Part part, const Out* table) {
  const std::int64_t x_stride = job.inner.stride[kX];
  const std::int64_t y_stride = job.inner.stride[kY];
  for_each_row(job, part, [&](std::int64_t row, Range cols) {
    const std::byte* const x = job.address(kX, row, cols.begin);
    std::byte* const y = job.address(kY, row, cols.begin);
    const std::int64_t count = cols.end - cols.begin;
    if (job.contiguous(kX) && job.contiguous(kY)) return look_up_adjacent<In>(table, x, y, count);
    for (std::int64_t i = 0; i < count; ++i) {
      write(y + i * y_stride, 0, table[read<In>(x + i * x_stride, 0)]);
    }
  });
}

// Scales differ from call to call, so each part makes its own 256 entries.
template <class Out>
void look_up_bytes(const Job& job, cpu::Part part) {
  std::uint8_t codes[256];
  Out table[256];
  tabulate(job, codes, table);
  look_up<std::uint8_t>(job, part, table);
}

// The first call that needs a 16-bit table fills it; until then it takes address space only. A
// thread that finds it being filled computes its own results, so nobody waits, even after a fork.
const std::uint16_t* shared_table(const Job& job) {
  enum State : int { kEmpty, kFilling, kReady };
  struct Table {
    std::atomic<State> state;
    alignas(64) std::uint16_t results[1 << 16];
  };
  static constinit Table tables[OGIVE_ACTIVATION_COUNT][2] = {};
  Table& table = tables[job.formula.activation][job.operand[kX].dtype == OGIVE_FLOAT16 ? 0 : 1];
  State state = table.state.load(std::memory_order_acquire);
  if (state == kEmpty && table.state.compare_exchange_strong(state, kFilling)) {
    tabulate(job, table.results, table.results);
    table.state.store(state = kReady, std::memory_order_release);
  }
  return state == kReady ? table.results : nullptr;
}

}  // namespace

bool run_by_table(const Job& job, cpu::Part part) {
  if (job.formula.value != kLeaningValue) return false;
  const ogive_dtype from = job.operand[kX].dtype;
  const ogive_dtype to = job.operand[kY].dtype;
  if (size_of(from) == 1) {
    if (job.rows * job.cols() < 512) return false;
    (size_of(to) == 1 ? look_up_bytes<std::uint8_t> : look_up_bytes<std::uint16_t>)(job, part);
    return true;
  }
  if (os::kIsBareMetal || from != to || !job.formula.usual_parameter) return false;
  const std::uint16_t* const table = shared_table(job);
  if (table != nullptr) look_up<std::uint16_t>(job, part, table);
  return table != nullptr;
}

}  // namespace ogive::OGIVE_TARGET
