// The collectives on intracommunicators, each written once for all three forms.
//
// Which algorithm runs depends only on what is equal on all ranks: bytes, commutativity and teams.
// Whatever is passed by reference, or named by a PartOf, must outlive the task.
#pragma once

#include "core/collectives/invocation.hpp"

namespace mpix::core::collectives {

Task barrier(Invocation call);
Task broadcast(Invocation call, Buffer data, int root);

// Parts are numbered by rank.
Task gather(Invocation call, Buffer from, PartOf into, int root);
Task scatter(Invocation call, PartOf from, Buffer into, int root);
Task allgather(Invocation call, Buffer from, const Parts& into);
Task alltoall(Invocation call, const Operation& operation);
// From here on, it pays to find out whether most parts of its v or w form are empty.
inline constexpr int least_sparse_ranks = 16;

// With the root `everyone` this is MPI_Allreduce.
Task reduce(Invocation call, Buffer from, Buffer into, const Reduction& reduction, int root);
// The same, as reduce() does it for an op that does not commute if the teams interleave.
Task reduce_apart(Invocation call, Buffer from, Buffer into, const Reduction& reduction, int root);
Task reduce_scatter(Invocation call, const Operation& operation);
Task scan(Invocation call, Buffer from, Buffer into, const Reduction& reduction, bool inclusive);

Task exchange_with_neighbours(Invocation call, const Operation& operation);

// These serve intercommunicators too. The first swaps a part with every peer, but leaves out the
// empty ones if `sparse`.
Task exchange_with_all(Invocation call, PartOf from, PartOf into, bool sparse = false);
// A root's sends or receives, with those ranks that wanted() accepts.
Task send_to_each(Invocation call, PartOf from, Callback<bool, int> wanted);
Task receive_from_each(Invocation call, PartOf into, Callback<bool, int> wanted);
// The other side of the last. Where there are many senders, each waits until the root asks for its
// part, or they would flood it. Rank 0 never waits.
Task send_to_root(Invocation call, Buffer from, int root);

// A collective on an intercommunicator. `local` is the invocation on its local part.
Task between_groups(Invocation across, Invocation local, const Operation& operation);

// All that a reduce-scatter sends, as one buffer.
Buffer joined(const Parts& parts, int count);

// The first `count` parts, packed one after another in some room of their own.
class PackedParts {
 public:
  PackedParts(PartOf parts, int count);

  Buffer all() const { return all_; }
  Buffer between(int first, int end) const {
    return all_.slice(offsets_[first], offsets_[end] - offsets_[first]);
  }
  Buffer operator()(int index) const { return between(index, index + 1); }

  void pack(PartOf from) const;
  void unpack(PartOf into) const;

 private:
  int count_;
  Scratch offset_room_;
  Scratch room_;
  std::size_t* offsets_;
  Buffer all_;
};

}  // namespace mpix::core::collectives
