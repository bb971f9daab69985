// Divides a communicator into teams: ranks of one process that may touch each other's buffers.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/communicator/roster.hpp"
#include "threads/doorbell.hpp"

namespace mpix::core::collectives {

// Every member of a team watches every other. A process with more ranks has several teams, so
// that the cost of a collective still grows with the logarithm of their number.
inline constexpr int largest_team = 64;

struct TeamPlace {
  int team = -1;
  int member = 0;
};

// The same on every rank, and shared by those of a process. A team's members are in rank order,
// and teams are in the order of their first ranks. Without the thread transport a rank is alone.
class Teams {
 public:
  Teams(const Roster& roster, net::Process own_process, int most_members = largest_team);

  int count() const { return static_cast<int>(starts_.size()) - 1; }
  int size(int team) const { return starts_[team + 1] - starts_[team]; }
  int largest() const { return largest_; }
  TeamPlace place(int rank) const { return places_[rank]; }

  // A position numbers the ranks team by team. The start of team count() is the end.
  int start(int team) const { return starts_[team]; }
  int rank_at(int position) const { return ranks_[position]; }
  int rank(TeamPlace place) const { return rank_at(start(place.team) + place.member); }

  // Null if positions are ranks. Otherwise teams of one, for ops that need the ranks' order.
  const Teams* apart() const { return apart_.get(); }

  // For a team of this process. They stay valid after their endpoints have been freed.
  std::span<const std::shared_ptr<threads::Doorbell>> doorbells(int team) const {
    return doorbells_[team];
  }

 private:
  std::vector<int> starts_;
  std::vector<int> ranks_;
  std::vector<TeamPlace> places_;
  int largest_ = 0;
  std::unique_ptr<const Teams> apart_;
  std::vector<std::vector<std::shared_ptr<threads::Doorbell>>> doorbells_;
};

}  // namespace mpix::core::collectives
