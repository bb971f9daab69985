// The points at which core/diagnosis/ is told what happens here. MPI_Init sets them.
#pragma once

#include <chrono>

namespace mpix::core {

class Endpoint;

struct ProgressHooks {
  // A waiter, which may have no endpoint and holds no lock, asks how long it may sleep.
  std::chrono::nanoseconds (*before_sleep)(const Endpoint*, std::chrono::nanoseconds waited);
  // No other thread can reach the endpoint any more.
  void (*before_close)(Endpoint&);
};

inline constinit ProgressHooks progress_hooks{};

}  // namespace mpix::core
