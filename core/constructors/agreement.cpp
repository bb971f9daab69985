// Merges verdicts, and turns them into errors.
#include "core/constructors/agreement.hpp"

#include <algorithm>

#include "core/runtime.hpp"

namespace mpix::core {

Verdict Verdict::of(int rank, const LocalError& local_error) {
  Verdict verdict{runtime().new_contexts(), MPI_SUCCESS, rank};
  if (!local_error) return verdict;
  // A class that the user has added may mean something else in another process.
  const bool standard = *local_error->what() != '\0';
  verdict.error_class = standard ? local_error->error_class() : MPI_ERR_OTHER;
  return verdict;
}

void Verdict::merge(const Verdict& other) {
  context = std::max(context, other.context);
  if (std::pair(other.error_class, -other.failed_rank) > std::pair(error_class, -failed_rank)) {
    error_class = other.error_class;
    failed_rank = other.failed_rank;
  }
}

void Verdict::enforce(const LocalError& own) const {
  if (own) throw Error(*own);
  if (error_class != MPI_SUCCESS) {
    fail(error_class, "the call has failed on rank {} of a group that takes part in it",
         failed_rank);
  }
}

Context agree(Communicator& communicator, const LocalError& local_error) {
  Verdict verdict = Verdict::of(communicator.rank(), local_error);
  const Subgroup subgroup(communicator);
  run(communicator, subgroup.allreduce(verdict));
  verdict.enforce(local_error);
  return verdict.context;
}

}  // namespace mpix::core
