// Some communicator handles mean something else for each thread. A thread's binding says what.
#pragma once

#include <span>

#include "core/communicator/communicator.hpp"

namespace mpix::core {

class SendBuffer;
struct LaunchedRank;

struct Binding {
  // Null where the handle keeps the base's meaning, or has none.
  Communicator* tworld = nullptr;
  Communicator* process = nullptr;
  Communicator* world = nullptr;
  Communicator* self = nullptr;
  SendBuffer* send_buffer = nullptr;  // null for the process's own
  LaunchedRank* launched = nullptr;   // under mpix-run
};

// A thread has a `self` exactly when it acts as an MPI process other than the base's own.
[[gnu::visibility("hidden")]] inline constinit thread_local Binding binding;

// A rank that a thread has in a thread communicator that it has started.
struct ThreadRank {
  MPI_Comm handle = MPI_COMM_NULL;
  Communicator* communicator = nullptr;
  ThreadRank* next = nullptr;
};
[[gnu::visibility("hidden")]] inline constinit thread_local ThreadRank* thread_ranks = nullptr;

// The common cases of resolve(), for the inlined paths. Null for all others.
[[gnu::always_inline]] inline Communicator* resolve_quickly(MPI_Comm handle) {
  if (Communicator* found = communicator_handles.find(handle)) [[likely]]
    return found;
  if (handle == tworld_handle) return binding.tworld;
  if (handle == MPI_COMM_WORLD) return binding.world;
  for (const ThreadRank* rank = thread_ranks; rank != nullptr; rank = rank->next) {
    if (rank->handle == handle) return rank->communicator;
  }
  return nullptr;
}

}  // namespace mpix::core
