// Forms the subgroups of a process's ranks, and of the processes' leaders.
#include "core/constructors/by_process.hpp"

namespace mpix::core {
namespace {

// Among so few ranks, sharing a table would take longer than making one.
constexpr int most_unshared = 8;

}  // namespace

ByProcess::ByProcess(Communicator& communicator, int root)
    : communicator_(communicator),
      place_{communicator.rank()},
      root_{root},
      tag_(next_construction(communicator)) {
  if (communicator.size() <= most_unshared) return;
  teams_ = collectives::Teams::of(*communicator.membership().local, collectives::Level::process);
  place_ = teams_->place(communicator.rank());
  root_ = teams_->place(root);
}

Subgroup ByProcess::ranks() const {
  const auto rank_at = [this](int member) { return teams_->rank({place_.team, member}); };
  return {communicator_,
          {place_.member, size_of(place_.team), rank_at, leader_of(place_.team)},
          tag_,
          ContextKind::construction};
}

Subgroup ByProcess::leaders() const {
  if (!teams_) return {communicator_, root_.team, tag_};
  const auto rank_at = [this](int team) { return teams_->rank({team, leader_of(team)}); };
  return {communicator_,
          {place_.team, teams_->count(), rank_at, root_.team, true},
          tag_,
          ContextKind::construction};
}

std::uint64_t ByProcess::key() const {
  return part_for(communicator_.membership().local->address(teams_->rank({place_.team, 0})), tag_);
}

}  // namespace mpix::core
