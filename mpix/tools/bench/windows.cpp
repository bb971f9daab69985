// The workloads of one-sided calls. Both ranks of a pair work on each other's window at once.
#include <array>
#include <memory>

#include "mpix/tools/bench/bytes.hpp"
#include "mpix/tools/bench/workloads.hpp"

namespace mpix::bench {
namespace {

enum class Memory { allocated, own };

// Its memory starts as zeros. A rank without a partner is its own.
class Window {
 public:
  Window(const Rank& rank, std::size_t bytes, Memory memory, bool locked)
      : partner(rank.partner() != MPI_PROC_NULL ? rank.partner() : rank.rank),
        own_(memory == Memory::own ? bytes + 64 : 1),
        locked_(locked) {
    // MPICH 4.0.2 misplaces allocated windows whose sizes are not multiples of 16.
    const auto size = static_cast<MPI_Aint>((bytes + 63) / 64 * 64);
    if (memory == Memory::own) {
      MPI_Win_create(data = own_.data(), size, 1, MPI_INFO_NULL, rank.comm, &handle);
    } else {
      MPI_Win_allocate(size, 1, MPI_INFO_NULL, rank.comm, &data, &handle);
    }
    std::memset(data, 0, bytes);
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Comm_group(rank.comm, &all);
    MPI_Group_incl(all, 1, &partner, &group);
    MPI_Group_free(&all);
    MPI_Barrier(rank.comm);
    if (locked) MPI_Win_lock_all(0, handle);
  }
  ~Window() {
    if (locked_) MPI_Win_unlock_all(handle);
    MPI_Group_free(&group);
    MPI_Win_free(&handle);
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  void put(const void* from, int bytes, MPI_Aint at = 0) const {
    MPI_Put(from, bytes, MPI_BYTE, partner, at, bytes, MPI_BYTE, handle);
  }
  void get(void* into, int bytes, MPI_Aint at = 0) const {
    MPI_Get(into, bytes, MPI_BYTE, partner, at, bytes, MPI_BYTE, handle);
  }
  void flush() const { MPI_Win_flush(partner, handle); }

  int partner;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Win handle = MPI_WIN_NULL;
  Stamp* data = nullptr;

 private:
  Bytes own_;
  bool locked_;
};

template <Memory memory, bool locks>
Loop put_and_get(const Rank& rank, std::size_t size) {
  return {[window = std::make_shared<Window>(rank, size, memory, !locks), buffer = Bytes(size),
           stamp = Stamp{}]() mutable {
            for (const bool puts : {true, false}) {
              buffer.mark(puts ? ++stamp : stamp + 1);
              if (locks) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window->partner, 0, window->handle);
              puts ? window->put(buffer.data(), buffer.size())
                   : window->get(buffer.data(), buffer.size());
              (locks ? MPI_Win_unlock : MPI_Win_flush)(window->partner, window->handle);
            }
            verify(buffer.marked(stamp));
          },
          2};
}

// One get among the puts checks the other half of the window, which the round before has filled.
Loop put_rate(const Rank& rank, std::size_t /*size*/) {
  constexpr int puts = 64;
  constexpr int word = sizeof(long);
  return {[window = std::make_shared<Window>(rank, 2 * puts * word, Memory::allocated, true),
           round = 0L]() mutable {
            const MPI_Aint half = ++round % 2 * puts * word;
            for (int i = 0; i < puts; ++i) window->put(&round, word, half + i * word);
            long before = -1;
            window->get(&before, word, puts * word - half + round % puts * word);
            window->flush();
            verify(before == round - 1);
          },
          puts};
}

template <Memory memory>
Loop fetch_add(const Rank& rank, std::size_t /*size*/) {
  return {[window = std::make_shared<Window>(rank, sizeof(long), memory, true),
           expected = 0L]() mutable {
    const long one = 1;
    long old = -1;
    MPI_Fetch_and_op(&one, &old, MPI_LONG, window->partner, 0, MPI_SUM, window->handle);
    window->flush();
    verify(old == expected++);
  }};
}

Loop accumulate(const Rank& rank, std::size_t size) {
  const int count = static_cast<int>((size + 7) / 8);
  const Bytes ones(count * 8);
  std::fill_n(reinterpret_cast<double*>(ones.data()), count, 1.0);
  return {[window = std::make_shared<Window>(rank, count * 8, Memory::allocated, true), count, ones,
           round = 0L]() mutable {
    MPI_Accumulate(ones.data(), count, MPI_DOUBLE, window->partner, 0, count, MPI_DOUBLE, MPI_SUM,
                   window->handle);
    window->flush();
    if (++round % 64 != 0) return;
    double sum = 0;
    window->get(&sum, sizeof sum, round / 64 % count * 8);
    window->flush();
    verify(sum == static_cast<double>(round));
  }};
}

// The halves of the window take turns, so that one can be read while the other is written.
template <bool fences>
Loop active_target(const Rank& rank, std::size_t size) {
  const auto window = std::make_shared<Window>(rank, 2 * size, Memory::allocated, false);
  if (fences) MPI_Win_fence(0, window->handle);
  return {[window, size, buffer = Bytes(size), stamp = Stamp{}]() mutable {
    buffer.mark(++stamp);
    const std::size_t half = stamp % 2 * size;
    if (!fences) {
      MPI_Win_post(window->group, 0, window->handle);
      MPI_Win_start(window->group, 0, window->handle);
    }
    window->put(buffer.data(), buffer.size(), static_cast<MPI_Aint>(half));
    if (fences) {
      MPI_Win_fence(0, window->handle);
    } else {
      MPI_Win_complete(window->handle);
      MPI_Win_wait(window->handle);
    }
    verify(window->data[half] == stamp && window->data[half + size - 1] == stamp);
  }};
}

}  // namespace

std::vector<Timed> window_workloads() {
  using enum Memory;
  return {
      {{"put", "A put or a get with its flush, on an allocated window"},
       put_and_get<allocated, false>},
      {{"put-own", "The same on the user's own memory; also written put-N-own"},
       put_and_get<own, false>},
      {{"put-rate", "One of 64 puts of 8 bytes before a flush", false}, put_rate},
      {{"fetch-add", "Fetch_and_op and flush, on an allocated window", false},
       fetch_add<allocated>},
      {{"fetch-add-own", "The same on the user's own memory", false}, fetch_add<own>},
      {{"acc", "An accumulate of doubles, and flush"}, accumulate},
      {{"lock", "Lock, a put or a get, unlock"}, put_and_get<allocated, true>},
      {{"fence", "Put and fence"}, active_target<true>},
      {{"pscw", "Post, start, put, complete, wait"}, active_target<false>},
  };
}

}  // namespace mpix::bench
