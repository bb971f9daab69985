// Collectives in their three forms, and by name for the rest of core.
#pragma once

#include "core/collectives/operation.hpp"
#include "core/messages/tasks.hpp"

namespace mpix::core {

// The blocking form. Like the standard's, it matches only itself on the other ranks.
void perform(Communicator& communicator, const Operation& operation);

// The nonblocking form, for launch(), run() or co_await. The collective takes its place in the
// communicator's order now, not when the task first runs. Every task must be run, and those that
// run one after another must keep the order of their making. The task holds the datatypes.
Task collective(Communicator& communicator, Operation operation);

// The persistent form: an inactive request.
Request& persistent_collective(Communicator& communicator, Operation operation);

// Short for collective(), with the standard's meaning on intercommunicators too. As `Parts`, a
// Buffer is the first of equal ones, and a vector has one for each rank, as in the v and w forms.
inline Task barrier(Communicator& communicator) { return collective(communicator, {}); }

inline Task broadcast(Communicator& communicator, const Buffer& data, int root) {
  return collective(communicator, {Collective::broadcast, {}, data, root});
}

inline Task allgather(Communicator& communicator, const Buffer& from, Parts into) {
  return collective(communicator, {Collective::allgather, from, std::move(into)});
}

inline Task alltoall(Communicator& communicator, Parts from, Parts into) {
  return collective(communicator, {Collective::alltoall, std::move(from), std::move(into)});
}

// `from` may be `into`.
inline Task allreduce(Communicator& communicator, const Buffer& from, const Buffer& into,
                      MPI_Op op) {
  return collective(communicator,
                    {Collective::allreduce, from, into, 0, Reduction(op, *into.type)});
}

}  // namespace mpix::core
