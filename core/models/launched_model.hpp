// The ranks that mpix-run starts: endpoints with an MPI_COMM_WORLD and a life cycle of their own.
#pragma once

#include <atomic>
#include <thread>

#include "core/messages/send_buffer.hpp"
#include "core/models/added_errors.hpp"
#include "core/models/creation.hpp"
#include "core/models/resolve.hpp"

namespace mpix::core {

// Never destroyed: a rank's threads may outlive the base.
struct LaunchedRank {
  enum class Stage { loaded, initialized, finalized };

  int index = 0;  // among the ranks of the process
  int universe_size = 0;
  AddedErrors errors;
  std::atomic<int> sessions_begun{0};
  std::atomic<int> sessions_ended{0};
  Binding threads_binding;
  SendBuffer send_buffer;
  std::thread::id main_thread;  // published by `stage`
  std::atomic<Stage> stage{Stage::loaded};
};

// Collective over the base's MPI_COMM_WORLD.
void create_launched_ranks(const Parent& world, const CreationArguments& arguments);

// Binds the calling thread for good.
void join_launched_rank(int index);

}  // namespace mpix::core
