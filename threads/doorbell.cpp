// The doorbell's slow side, on a futex.
#include "threads/doorbell.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace mpix::threads {

Doorbell::Doorbell(Reach producers)
    : word_(own_fence_needed != 0 ? fence_flag : 0), producers_(producers) {}

void Doorbell::ring_slowly() {
  full_fence();
  std::uint32_t word = word_.load(std::memory_order_relaxed);
  // If the exchange fails, another producer has rung, and whoever armed since then sees our work.
  if ((word & armed_flag) != 0 &&
      word_.compare_exchange_strong(word, (word & ~armed_flag) + one_ring)) {
    nudge();
  }
}

void Doorbell::nudge() { syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

void Doorbell::signal(std::uint64_t bit) {
  full_fence();
  // A bit that nobody takes stays set, and then costs its producers no write.
  if ((signals() & bit) == 0) signals_.fetch_or(bit);
}

std::uint64_t Doorbell::take_signals(std::uint64_t bits) {
  const std::uint64_t taken = (signals() & bits) != 0 ? signals_.fetch_and(~bits) & bits : 0;
  full_fence();
  return taken;
}

Doorbell::Ticket Doorbell::arm(Watch* watch) {
  const std::uint32_t word = word_.fetch_or(armed_flag) | armed_flag;
  // Only now, since a ring of an unarmed bell would use up the request.
  if (watch != nullptr) watch->enlist();
  fence_for_all(producers_);
  return Ticket{word};
}

void Doorbell::sleep(Ticket ticket, std::chrono::nanoseconds limit) {
  const timespec timeout{limit.count() / 1'000'000'000, limit.count() % 1'000'000'000};
  syscall(SYS_futex, &word_, FUTEX_WAIT, static_cast<std::uint32_t>(ticket), &timeout, nullptr, 0);
}

}  // namespace mpix::threads
