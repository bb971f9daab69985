// Searches the runs.
#include "core/communicator/origins.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace mpix::core {

void Origins::add(int count) {
  if (runs_.empty() || runs_.back().count != count) runs_.push_back({parents_, ranks_, count});
  ++parents_;
  ranks_ += count;
}

int Origins::rank_of(Origin origin) const {
  const auto [parent, index] = origin;
  if (parent < 0 || parent >= parents_)
    fail(MPI_ERR_RANK, "there is no rank {} in a parent of {}", parent, parents_);
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, parent, {}, &Run::first_parent));
  if (index < 0 || index >= run.count) {
    fail(MPI_ERR_ARG, "the index is {}, but rank {} of the parent made {} endpoints", index, parent,
         run.count);
  }
  return run.first_rank + (parent - run.first_parent) * run.count + index;
}

Origins::Origin Origins::origin_of(int rank) const {
  if (rank < 0 || rank >= ranks_)
    fail(MPI_ERR_RANK, "there is no rank {} in a communicator of {}", rank, ranks_);
  // A run without endpoints has the first rank of the next, so it is never the last that fits.
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, rank, {}, &Run::first_rank));
  const int offset = rank - run.first_rank;
  return {run.first_parent + offset / run.count, offset % run.count};
}

}  // namespace mpix::core
