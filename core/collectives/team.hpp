// What the members of one team know of each other. Those in a process share it.
#pragma once

#include "core/collectives/team_tree.hpp"
#include "core/collectives/teams.hpp"
#include "threads/doorbell.hpp"

namespace mpix::core::collectives {

class alignas(2 * threads::cache_line) Team {
 public:
  // For a team that has a member in this process. Throws net::Failure if it cannot map a doorbell.
  static std::shared_ptr<const Team> of(const Roster& roster, const Teams& teams, int team);
  explicit Team(std::span<const net::Card> members);

  int size() const { return clique_starts_.back(); }
  const TeamTree& tree() const { return tree_; }
  // It stays valid after its endpoint has been freed.
  threads::Doorbell& doorbell(int member) const { return *doorbells_[member]; }

  // A *clique* is a run of members that may follow each other's pointers.
  int cliques() const { return static_cast<int>(clique_starts_.size()) - 1; }
  int clique_start(int clique) const { return clique_starts_[clique]; }
  int clique_of(int member) const;

 private:
  std::vector<int> clique_starts_;
  TeamTree tree_;
  std::vector<std::shared_ptr<threads::Doorbell>> doorbells_;
};

}  // namespace mpix::core::collectives
