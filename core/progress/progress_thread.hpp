// The thread that polls the endpoints and transports which no other thread is polling.
#pragma once

#include <chrono>

#include "net/card.hpp"

namespace mpix::core {

inline constexpr std::chrono::milliseconds longest_tick{10};

// The thread runs while one of these lives, and until MPI_Finalize once one has been kept.
class ProgressThreadUse {
 public:
  ProgressThreadUse();
  ~ProgressThreadUse();
  ProgressThreadUse(const ProgressThreadUse&) = delete;
  ProgressThreadUse& operator=(const ProgressThreadUse&) = delete;

  // For a use that has made endpoints.
  static void keep();
};

bool progress_thread_runs();
// Has an endpoint of this node visited now, unless a thread of its own is in a call. Never blocks.
void summon_progress(net::Address endpoint);
// No thread of ours may enter the base once it has begun to finalize.
void stop_progress_thread();

}  // namespace mpix::core
