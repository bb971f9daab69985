// Lets threads sleep until another thread, of this process or another, has work for them.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "threads/fence.hpp"

namespace mpix::threads {

// Something whose producers ring only for those who have asked them to.
class Watch {
 public:
  // Asks for one ring at the next change.
  virtual void enlist() = 0;

 protected:
  ~Watch() = default;
};

// May live in shared memory. A sleeper arms it, looks for work once more, and sleeps. A producer
// publishes its work and rings. The fences in arm() and ring() make sure that either the sleeper
// sees the work or the producer sees the flag.
class Doorbell {
 public:
  enum class Ticket : std::uint32_t {};

  explicit Doorbell(Reach producers = Reach::process);

  // Costs one load while nobody sleeps.
  void ring() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (((word_.load(std::memory_order_relaxed) & flags) | own_fence_needed) != 0) [[unlikely]] {
      ring_slowly();
    }
  }

  // Ends the sleeps that have begun, as their timers would: the bell stays armed.
  void nudge();

  Ticket arm(Watch* watch = nullptr);
  // If not, the bell is still armed, and the ticket serves for another sleep without a new fence.
  bool rang_since(Ticket ticket) const {
    return word_.load(std::memory_order_relaxed) != static_cast<std::uint32_t>(ticket);
  }
  // Returns at once if the bell rang since arm(). May return early.
  void sleep(Ticket ticket, std::chrono::nanoseconds limit);

  // Tells what a ring is about, for an owner that has stopped polling for it. The owner takes the
  // bit and then looks for the work; a producer publishes the work and then sets the bit.
  void signal(std::uint64_t bit);
  std::uint64_t signals() const { return signals_.load(std::memory_order_relaxed); }
  // Clears those bits, and returns the ones that were set.
  std::uint64_t take_signals(std::uint64_t bits);

  bool armed() const { return (word_.load(std::memory_order_relaxed) & armed_flag) != 0; }

 private:
  static constexpr std::uint32_t armed_flag = 1;
  static constexpr std::uint32_t fence_flag = 2;  // the sleepers' process has no membarrier
  static constexpr std::uint32_t flags = armed_flag | fence_flag;
  static constexpr std::uint32_t one_ring = 4;

  void ring_slowly();

  std::atomic<std::uint32_t> word_;  // the flags, and a count of rings
  Reach producers_;
  std::atomic<std::uint64_t> signals_{0};
};

}  // namespace mpix::threads
