// Thread communicators: one handle, which means another endpoint for each thread that starts it.
#pragma once

#include "core/models/binding.hpp"
#include "core/models/creation.hpp"

namespace mpix::core {

// A rank that a thread has in a thread communicator that it has started.
struct ThreadRank {
  MPI_Comm handle = MPI_COMM_NULL;
  Communicator* communicator = nullptr;
  ThreadRank* next = nullptr;
};
[[gnu::visibility("hidden")]] inline constinit thread_local ThreadRank* thread_ranks = nullptr;

MPI_Comm create_thread_communicator(const Parent& parent, const Wish& wish,
                                    const ErrorHandler::Pointer& handler);
void start_thread_communicator(MPI_Comm handle);
void finish_thread_communicator(MPI_Comm handle);
void free_thread_communicator(MPI_Comm handle);

// Null if the handle is no thread communicator's. For a thread that has not started it, throws
// unless only its size is wanted.
Communicator* resolve_thread_communicator(MPI_Comm handle, Use use);

}  // namespace mpix::core
