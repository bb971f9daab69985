// Makes communicators from others, on the same endpoints.
//
// Each function is collective, and throws on every rank if any has a local error. The new
// communicator has its parent's error handler; null stands for MPI_COMM_NULL.
#pragma once

#include "core/communicator/group.hpp"
#include "core/constructors/agreement.hpp"

namespace mpix::core {

// Each of a new communicator's ranks in the process has made an equal roster. All get the same one.
Roster::Pointer share_roster(Context context, const Roster::Pointer& own);

// The same ranks in a new context, and nothing else of the parent's.
Communicator& congruent(Communicator& parent, const LocalError& local_error);

// Also with the parent's topology and attributes, as they are at the time of the call. The
// duplicate exists at once, and may be used when the task has ended; if that fails, it is gone.
struct Duplication {
  Communicator& duplicate;
  Task task;
};
Duplication duplicate(Communicator& parent, LocalError& local_error, bool blocking);

Communicator* split(Communicator& parent, int color, int key, const LocalError& local_error);

// Ranks of an intracommunicator may name different groups that have no member in common. `group` is
// absent only if there is a local error.
Communicator* create(Communicator& parent, const std::optional<Group>& group,
                     LocalError local_error);
// Collective over the group alone.
Communicator* create_among(Communicator& parent, const Group& group, int tag,
                           const LocalError& local_error);

Communicator& merge(Communicator& parent, bool high, const LocalError& local_error);

// The link between the leaders of two groups.
class Bridge {
 public:
  virtual ~Bridge() = default;
  virtual void swap(std::span<const std::byte> out, std::span<std::byte> in) = 0;
};

// Makes an intercommunicator. Only the leader has a bridge, and even it may lack one if it objects.
Communicator& join(Communicator& local, int leader, Bridge* bridge, const LocalError& local_error);

}  // namespace mpix::core
