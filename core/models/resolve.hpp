// Finds the communicator that a handle means for the calling thread.
#pragma once

#include "core/communicator/binding.hpp"

namespace mpix::core {

// What a call does with its communicator.
enum class Use : std::uint8_t {
  communicate,
  local,  // allowed on MPI_COMM_WORLD from any thread
  size,   // also allowed on MPIX_COMM_TWORLD and MPIX_COMM_PROCESS without an attachment
};

Communicator* resolve_slowly(MPI_Comm handle, Use use);

// Null for a communicator of the base's. Throws if the handle is stale, or the thread may not use
// it.
[[gnu::always_inline]] inline Communicator* resolve(MPI_Comm handle, Use use) {
  if (Communicator* found = communicator_handles.find(handle)) [[likely]]
    return found;
  if (!abi::Comm::is_ours(handle)) {
    if (binding.self == nullptr) return nullptr;
  }
  if (Communicator* bound = resolve_quickly(handle)) return bound;
  return resolve_slowly(handle, use);
}

}  // namespace mpix::core
