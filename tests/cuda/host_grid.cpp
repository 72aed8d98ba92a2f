#include "host_grid.hpp"

#include <cstring>
#include <stdexcept>
#include <utility>
#include <vector>

// Inlined and unrolled, the eighty bodies would take minutes to compile.
#undef OGIVE_INLINE
#undef OGIVE_LAMBDA
#undef OGIVE_UNROLL
#define OGIVE_INLINE inline
#define OGIVE_LAMBDA
#define OGIVE_UNROLL
#include "cuda/bodies.hpp"

namespace ogive::testing {
namespace {

const Watcher* current_watcher = nullptr;
std::vector<std::uint32_t> cache(4 * cuda::kCachedVectors);

void require(bool holds, const char* problem) {
  if (!holds) throw std::runtime_error(problem);
}

[[gnu::noinline]] void announce(const Access& access) {
  require(reinterpret_cast<std::uintptr_t>(access.address) % access.size == 0,
          "a misaligned access");
  (*current_watcher)(access);
}

struct WatchedMemory {
  template <class T>
  static T read(const std::byte* from) {
    announce({from, sizeof(T), false});
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }
  template <class T>
  static void write(std::byte* to, T value) {
    announce({to, sizeof(T), true});
    std::memcpy(to, &value, sizeof value);
  }

  static void await(std::uint32_t /*word*/) {}

  using Vector = scalar::grid::Word<cuda::kVectorBytes>;
  static Vector recall(int index) {
    Vector vector;
    std::memcpy(&vector, &cache.at(4 * index), sizeof vector);
    return vector;
  }
  static void remember(int index, Vector vector) {
    std::memcpy(&cache.at(4 * index), &vector, sizeof vector);
  }
};

// Odd teams go backwards, so that no body can rely on the order of its threads.
template <class Body>
class InTurn {
  using Shared = typename Body::Shared;

 public:
  struct State {
    std::vector<Shared> blocks;
    bool backwards;
    bool gathered = false;  // the last thing that the team did was sync_cluster
    bool lent = false;      // a block may be reading another's shared memory
  };

  explicit InTurn(State& state) : state_(&state) {}

  template <class F>
  void each(F f) const {
    require(!state_->lent, "a block went on while another was reading its shared memory");
    const int threads = Body::kThreads * static_cast<int>(state_->blocks.size());
    for (int i = 0; i < threads; ++i) {
      const int thread = state_->backwards ? threads - 1 - i : i;
      f(thread, state_->blocks[thread / Body::kThreads]);
    }
    state_->gathered = false;
  }

  static void sync() {}
  void sync_cluster() const { state_->gathered = true, state_->lent = false; }

  [[nodiscard]] const Shared& shared_of(int block) const {
    require(state_->gathered, "a block read another's shared memory without waiting for it");
    state_->lent = true;
    return state_->blocks.at(block);
  }

 private:
  State* state_;
};

}  // namespace

std::span<std::uint32_t> table_cache() { return cache; }

void run_team_on_host(const Job& job, const cuda::Device& device, const cuda::Launch& launch,
                      std::int64_t team, const Watcher& watcher) {
  current_watcher = &watcher;
  const auto run = [&]<class Body>(Body /*body*/) {
    using Shared = typename Body::Shared;
    require(Body::kThreads == launch.threads, "the wrong number of threads");
    require(launch.cluster == 1 || (Body::kClusters && device.clusters), "a stray cluster");
    require(std::cmp_less_equal(sizeof(Shared), device.shared_bytes), "too much shared memory");
    typename InTurn<Body>::State state = {std::vector<Shared>(launch.cluster), team % 2 != 0};
    // Huge numbers, if any is read before it is written.
    std::memset(static_cast<void*>(state.blocks.data()), 0x7E, launch.cluster * sizeof(Shared));
    Body::run(job, launch, team, InTurn<Body>(state));
    require(!state.lent, "a block ended while another was reading its shared memory");
  };
  cuda::with_part(job, launch, [&](auto part) {
    scalar::grid::with_body<decltype(part)::value, WatchedMemory>(job, launch, run);
  });
}

}  // namespace ogive::testing
