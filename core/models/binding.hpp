// What the communicator handles whose meaning depends on the thread mean for this one.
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

// A thread stands for another MPI process than the base's exactly if it has a `self`.
[[gnu::visibility("hidden")]] extern constinit thread_local Binding binding;

// What a call does with its communicator.
enum class Use : std::uint8_t {
  communicate,
  local,  // allowed on MPI_COMM_WORLD from any thread
  size,   // also allowed on MPIX_COMM_TWORLD and MPIX_COMM_PROCESS without an attachment
};

Communicator* resolve_slowly(MPI_Comm handle, Use use);

// Null unless the handle is one of ours whose meaning is plain.
[[gnu::always_inline]] inline Communicator* resolve_quickly(MPI_Comm handle) {
  if (Communicator* found = communicator_handles.find(handle)) [[likely]]
    return found;
  if (handle == tworld_handle) return binding.tworld;
  return handle == MPI_COMM_WORLD ? binding.world : nullptr;
}

// Null for a communicator of the base's. Throws if the handle is stale, or the thread may not use
// it.
[[gnu::always_inline]] inline Communicator* resolve(MPI_Comm handle, Use use) {
  if (Communicator* found = communicator_handles.find(handle)) [[likely]]
    return found;
  if (!is_ours(handle, MPI_COMM_NULL)) {
    if (binding.self == nullptr) return nullptr;
  } else if (handle == tworld_handle && binding.tworld != nullptr) {
    return binding.tworld;
  }
  return resolve_slowly(handle, use);
}

}  // namespace mpix::core
