// Runs copies of a program as ranks, each on a thread of its own.
#pragma once

#include <deque>
#include <span>

#include "mpix/tools/launcher/rank.hpp"

namespace mpix::launcher {

// Initialises MPI, runs every loaded rank to its end, finalizes, and returns the first failing
// status or 0. A rank that ends while others may wait for it aborts the job. The ranks must never
// be destroyed: threads of those that have ended are still there when the process exits.
int run_ranks(std::deque<Rank>& ranks, std::span<char* const> arguments);

// Counts a thread as one of a rank, if there is one. As a process does, a rank whose main has left
// by pthread_exit ends with its last thread.
class RankThread {
 public:
  explicit RankThread(Rank* rank = own_rank());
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
// As _exit. It ends the process, unless the rank has finalized.
[[noreturn]] void exit_at_once(int status);

// The base's own message names only the process, and the launcher may kill it before it exits.
void announce_abort(int status);
[[noreturn]] void abort_job(int status);

// Runs no exit handler, since ranks may still be using what those destroy.
[[noreturn]] void end_process(int status);

}  // namespace mpix::launcher
