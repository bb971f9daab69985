// The contents of a status.
#pragma once

#include "core/abi/abi.hpp"

namespace mpix::core {

// What an operation reports in its status.
struct Outcome {
  int source = MPI_ANY_SOURCE;
  int tag = MPI_ANY_TAG;
  std::uint64_t bytes = 0;
  bool cancelled = false;
};

// Leaves MPI_ERROR alone, as the standard asks.
inline void write_status(const Outcome& outcome, MPI_Status* status) {
  if (status == MPI_STATUS_IGNORE) return;
  abi::write_hidden_fields(*status, outcome.bytes, outcome.cancelled);
  status->MPI_SOURCE = outcome.source;
  status->MPI_TAG = outcome.tag;
}

// For a null or inactive request.
inline void write_empty_status(MPI_Status* status) {
  write_status({}, status);
  if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
}

}  // namespace mpix::core
