// A reference count that many threads can change without sharing a cache line.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace mpix::core {

// It starts with the hold of its owner. While that lasts the count cannot reach zero, so numbered
// holders count apart, in stripes. Afterwards each stripe that is in use stands for one hold of the
// central count. The first holder needs no stripe, so an object that is not shared stays small.
//
// Whoever adds a hold must already be covered by another. Nothing here throws.
class HoldCount {
 public:
  HoldCount() = default;
  ~HoldCount();
  HoldCount(const HoldCount&) = delete;
  HoldCount& operator=(const HoldCount&) = delete;

  // Each drop says whether that was the last hold. A holder is not 0, and uses one thread at a
  // time.
  void add() { central_.fetch_add(1, std::memory_order_relaxed); }
  // Acquire and release, so that every holder's reads precede the deletion.
  bool drop() { return central_.fetch_sub(1, std::memory_order_acq_rel) == 1; }
  void add(std::uint32_t holder);
  bool drop(std::uint32_t holder);
  bool drop_owners();

  std::size_t central() const { return central_.load(); }

 private:
  struct alignas(64) Stripe {
    std::atomic<std::size_t> count{0};
  };

  // Null if the holder counts centrally. The answer for a holder never changes.
  Stripe* stripe_of(std::uint32_t holder);

  static Stripe no_stripes;  // stands for the stripes if there was no memory or time for them
  alignas(64) std::atomic<std::uint32_t> first_holder_{0};
  std::atomic<Stripe*> stripes_{nullptr};
  alignas(64) std::atomic<std::size_t> central_{1};
};

}  // namespace mpix::core
