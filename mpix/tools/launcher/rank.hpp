// What mpix-run keeps for one rank.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "mpix/tools/launcher/host.h"
#include "mpix/tools/launcher/loader/namespace.hpp"
#include "mpix/tools/launcher/runtime/program.h"
#include "mpix/tools/launcher/threads.hpp"

namespace mpix::launcher {

struct Rank {
  Rank(int index, const std::string& program, const std::vector<std::string>& preloads)
      : index(index), libraries(program, preloads) {}

  const int index;  // among the ranks of the process
  int number = 0;   // in MPI_COMM_WORLD
  Namespace libraries;
  const MpixRankProgram* program = nullptr;
  const MpixRankLibc* libc = nullptr;
  std::vector<std::string> arguments;
  std::vector<char*> argv;

  pid_t main_thread = 0;
  Threads threads;
  std::atomic<int> thread_count{0};  // with those that have yet to start
  std::atomic<bool> ended{false};
};

int rank_count();
Rank& rank_at(int index);
// The rank that the calling thread runs for, or null.
Rank* own_rank();

}  // namespace mpix::launcher
