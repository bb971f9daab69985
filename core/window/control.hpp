// The words on which the origins of one target meet. They may lie in memory that processes share,
// and all zeros is their first state.
#pragma once

#include <sched.h>

#include <atomic>
#include <bit>
#include <cstdint>

#include "threads/fence.hpp"

namespace mpix::core::rma {

// MPI_Win_lock's lock, granted in the order of asking. tests/models/window_lock.pml is its model.
//
// Both words count exclusive locks in their low half and shared ones in their high half. A ticket
// is the count of all requests before it. An exclusive lock waits until all of those have been
// released, and a shared one until the exclusive ones have.
class TicketLock {
 public:
  struct Ticket {
    std::uint64_t before = 0;
    bool exclusive = false;
  };

  Ticket take(bool exclusive) { return {requested_.fetch_add(step(exclusive)), exclusive}; }
  bool admits(Ticket ticket) const {
    const std::uint64_t difference = released_.load() ^ ticket.before;
    return (ticket.exclusive ? difference : static_cast<std::uint32_t>(difference)) == 0;
  }
  void release(bool exclusive) { released_.fetch_add(step(exclusive)); }

 private:
  static std::uint64_t step(bool exclusive) { return exclusive ? 1 : std::uint64_t{1} << 32; }

  std::atomic<std::uint64_t> requested_;
  std::atomic<std::uint64_t> released_;
};

// Makes a target's accumulates atomic. A holder never blocks.
class SpinLock {
 public:
  void lock() {
    while (taken_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
        for (int spins = 0; taken_.load(std::memory_order_relaxed); ++spins)
          spins < 200 ? threads::relax() : static_cast<void>(sched_yield());
      }
  }
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> taken_;
};

// Who took a lock last. Only stall reports read it.
struct Holder {
  std::int32_t rank;
  std::int32_t exclusive;
};

// It is followed by a bit for each member of its mapping. A member sets its bit before it stops
// polling the lock, and whoever releases the lock then sends that member a packet.
struct alignas(2 * threads::cache_line) Control {
  using Word = std::atomic<std::uint64_t>;

  static std::size_t bytes_for(std::size_t members) {
    const std::size_t words = (members + 63) / 64;
    return sizeof(Control) +
           (words * sizeof(Word) + sizeof(Control) - 1) / sizeof(Control) * sizeof(Control);
  }

  // Sequentially consistent, like the lock: either the sleeper then sees the release, or the
  // releaser sees the bit.
  void add_sleeper(int member) { sleepers()[member / 64].fetch_or(bit_of(member)); }
  void remove_sleeper(int member) { sleepers()[member / 64].fetch_and(~bit_of(member)); }
  template <class Visit>
  void for_each_sleeper(std::size_t members, Visit visit) {
    for (std::size_t first = 0; first < members; first += 64) {
      for (std::uint64_t left = sleepers()[first / 64].load(); left != 0; left &= left - 1)
        visit(static_cast<int>(first) + std::countr_zero(left));
    }
  }

  TicketLock lock;
  std::atomic<Holder> holder;
  alignas(threads::cache_line) SpinLock accumulating;

 private:
  static std::uint64_t bit_of(int member) { return std::uint64_t{1} << member % 64; }
  Word* sleepers() { return reinterpret_cast<Word*>(this + 1); }
};

}  // namespace mpix::core::rma
