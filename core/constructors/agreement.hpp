// How the ranks of a constructor agree on a context, and on whether the call fails.
#pragma once

#include <optional>

#include "core/collectives/subgroup.hpp"

namespace mpix::core {

// What a rank found wrong with its own arguments. It still takes part, and the call then fails on
// every rank, so that none is left waiting.
using LocalError = std::optional<Error>;

template <class Check>
LocalError local_error_of(Check check) {
  try {
    check();
    return {};
  } catch (...) {
    return current_error();
  }
}

// For a call that must go on after a step has failed.
template <class Step>
void keep_first(LocalError& error, Step step) {
  try {
    step();
  } catch (...) {
    if (!error) error = current_error();
  }
}

// A proposed context and the first error, of one rank or of many merged. Each rank proposes a
// context that its process will not make again, so whichever one wins is unique.
struct Verdict {
  static Verdict of(int rank, const LocalError& local_error);
  void merge(const Verdict& other);
  // Throws the rank's own error, or else one that tells of another's.
  void enforce(const LocalError& own) const;

  Context context{};
  int error_class = MPI_SUCCESS;
  int failed_rank = 0;
};

// Collective over the communicator. Throws on every rank if any has a local error.
Context agree(Communicator& communicator, const LocalError& local_error);

}  // namespace mpix::core
