// Thread communicators: one handle, which means another endpoint for each thread that starts it.
#pragma once

#include "core/models/creation.hpp"
#include "core/models/resolve.hpp"

namespace mpix::core {

MPI_Comm create_thread_communicator(const Parent& parent, const CreationArguments& arguments,
                                    const ErrorHandler::Pointer& handler);
void start_thread_communicator(MPI_Comm handle);
void finish_thread_communicator(MPI_Comm handle);
void free_thread_communicator(MPI_Comm handle);

// Null if the handle is no thread communicator's. For a thread that has not started it, throws
// unless only its size is wanted.
Communicator* resolve_thread_communicator(MPI_Comm handle, Use use);

}  // namespace mpix::core
