// The clock of the transports' timers.
#pragma once

#include <chrono>
#include <ctime>

namespace mpix::net {

using Time = std::chrono::milliseconds;

// Moves every 1 to 10 ms, and costs a few loads.
inline Time coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Time(now.tv_sec * 1000 + now.tv_nsec / 1'000'000);
}

}  // namespace mpix::net
