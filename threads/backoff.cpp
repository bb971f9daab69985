// The phases of waiting.
#include "threads/backoff.hpp"

#include <sched.h>

#include "threads/fence.hpp"

namespace mpix::threads {
namespace {

using namespace std::chrono_literals;

// Looking around enters the base, which would delay a reply that is about to come.
constexpr std::uint32_t spins_before_first_look = 256;
constexpr std::uint32_t spins_between_looks = 64;
constexpr std::uint32_t yields_between_looks = 8;
constexpr auto spin_time = 30us;
// Waking a sleeper takes tens of microseconds, which is small beside a wait of this length.
constexpr auto awake_time = 1ms;
// Among many more threads than cores one yield outlasts that, and a sleep costs as much as several.
constexpr std::uint32_t least_rounds_awake = 16;
// A yield that took longer than this ran another thread.
constexpr auto empty_yield_time = 1200ns;

constinit thread_local bool core_is_wanted = true;

Clock::time_point timed_yield() {
  const auto before = Clock::now();
  sched_yield();
  const auto after = Clock::now();
  core_is_wanted = after - before > empty_yield_time;
  return after;
}

}  // namespace

void yield_if_crowded() {
  constinit thread_local std::uint32_t calls = 0;
  if (crowded() && (core_is_wanted || ++calls % spins_between_looks == 0)) timed_yield();
}

Backoff::Advice Backoff::pause() {
  if (rounds_++ == 0) {
    spinning_ = !crowded() || !core_is_wanted;
    timed_ = false;
  }
  if (spinning_ && (rounds_ < spins_before_first_look || rounds_ % spins_between_looks != 0)) {
    // A pause lasts longer than a poll, and would be a tenth of a small message's latency.
    if (timed_) relax();
    return Advice::poll;
  }
  if (spinning_) {
    now_ = Clock::now();
  } else if (rounds_ > least_rounds_awake && timed_ && waited() > awake_time) {
    now_ = Clock::now();
    return Advice::sleep;
  } else {
    now_ = timed_yield();
  }
  if (!timed_) start_ = now_;
  timed_ = true;
  if (!spinning_) return rounds_ % yields_between_looks == 0 ? Advice::look_around : Advice::poll;
  spinning_ = !crowded() && waited() < spin_time;
  return Advice::look_around;
}

}  // namespace mpix::threads
