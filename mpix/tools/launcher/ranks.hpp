// Runs copies of a program as ranks, each on a thread of its own.
#pragma once

#include <span>
#include <vector>

#include "mpix/tools/launcher/image.hpp"

namespace mpix::launcher {

// Initialises MPI, runs every copy to its end, finalizes, and returns the first failing status or
// 0. A rank that ends while others may wait for it aborts the job.
int run_ranks(const std::vector<Copy>& copies, std::span<char* const> arguments);

struct Rank;

// Counts a thread as one of its maker's rank, if that has one. As a process does, a rank whose
// main has left by pthread_exit ends with its last thread.
class RankThread {
 public:
  RankThread();
  ~RankThread();
  RankThread(const RankThread&) = delete;
  RankThread& operator=(const RankThread&) = delete;

  // Called by that thread.
  void enter();

 private:
  Rank* rank_;
  bool entered_ = false;
};

// Returns only on a thread that belongs to no rank.
void exit_own_rank(int status);

// The base's own message names only the process, and the launcher may kill it before it exits.
void announce_abort(int status);

// Runs no exit handler, since ranks may still be using what those destroy.
[[noreturn]] void end_process(int status);

}  // namespace mpix::launcher
