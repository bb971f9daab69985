// Lets a constructor do its work once for each process, not once for each endpoint.
#pragma once

#include "core/collectives/subgroup.hpp"
#include "core/collectives/teams.hpp"
#include "core/communicator/sharing.hpp"

namespace mpix::core {

// One rank of each process *leads* it: the lowest, or `root` in its own. Every rank of the local
// group must make these in the same order.
class ByProcess {
 public:
  explicit ByProcess(Communicator& communicator, int root = 0);

  // The ranks of this process, with the leader as their root.
  Subgroup ranks() const;
  bool leads() const { return place_.member == leader_of(place_.team); }
  // For a leader. The root of the leaders is `root`.
  Subgroup leaders() const;

  // Gives every rank of the process the leader's object. The others pass null.
  template <class Object>
  std::shared_ptr<Object> share(const std::shared_ptr<Object>& object) const {
    if (size_of(place_.team) == 1) return object;
    const auto claim = [&] {
      return share_in_process<Object>(
          communicator_.context(), size_of(place_.team), [&] { return object; }, key());
    };
    if (leads()) claim();
    const Subgroup everybody = ranks();
    run(communicator_, everybody.broadcast({}));
    return leads() ? object : claim();
  }

 private:
  int size_of(int team) const { return teams_ ? teams_->size(team) : 1; }
  int leader_of(int team) const { return team == root_.team ? root_.member : 0; }
  std::uint64_t key() const;

  Communicator& communicator_;
  std::shared_ptr<const collectives::Teams> teams_;  // null if every rank works for itself
  collectives::TeamPlace place_;
  collectives::TeamPlace root_;
  int tag_;
};

}  // namespace mpix::core
