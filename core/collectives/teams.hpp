// Divides a communicator into teams: ranks that meet in memory, and need no messages to each other.
#pragma once

#include <memory>

#include "core/communicator/roster.hpp"

namespace mpix::core::collectives {

// How far a team may reach.
enum class Level : std::uint8_t {
  rank,     // every rank is alone
  process,  // the ranks of a process, whatever their transports
  threads,  // those of a process that may touch each other's buffers
  node,     // those of a node that may share memory, and otherwise as `threads`
};

struct TeamPlace {
  int team = -1;
  int member = 0;
};

// The same on every rank, and shared by those of a process. A team's members are in rank order,
// and teams are in the order of their first ranks.
class Teams {
 public:
  static std::shared_ptr<const Teams> of(const Roster& roster, Level level);
  Teams(const Roster& roster, Level level);

  Level level() const { return level_; }
  int count() const { return starts_.size() - 1; }
  int size(int team) const { return start(team + 1) - start(team); }
  int largest() const { return largest_; }
  bool even() const { return std::int64_t{largest_} * count() == ranks_.size(); }
  TeamPlace place(int rank) const;

  // A position numbers the ranks team by team. The start of team count() is the end.
  int start(int team) const { return starts_[team]; }
  int rank_at(int position) const { return ranks_[position]; }
  int rank(TeamPlace place) const { return rank_at(start(place.team) + place.member); }
  // Whether positions are ranks.
  bool in_rank_order() const { return in_rank_order_; }

  // Whether some team has members that cannot follow each other's pointers.
  bool need_mappings() const { return need_mappings_; }

 private:
  Level level_;
  Runs<> starts_;
  Runs<> ranks_;
  Runs<> positions_;
  int largest_ = 1;
  bool in_rank_order_ = true;
  bool need_mappings_ = false;
};

}  // namespace mpix::core::collectives
