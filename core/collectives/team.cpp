// Reads a team's cards.
#include "core/collectives/team.hpp"

#include <bit>

#include "net/transports.hpp"

namespace mpix::core::collectives {
namespace {

std::vector<int> find_cliques(std::span<const net::Card> members) {
  std::vector<int> starts{0};
  for (int member = 1; member < std::ssize(members); ++member) {
    const net::Card& before = members[member - 1];
    const net::Card& card = members[member];
    if (process_of(before.address) != process_of(card.address) || !allows_direct_access(before) ||
        !allows_direct_access(card)) {
      starts.push_back(member);
    }
  }
  starts.push_back(static_cast<int>(members.size()));
  return starts;
}

std::vector<TeamTree::Domains> domains_of(std::span<const net::Card> members) {
  std::vector<TeamTree::Domains> domains;
  for (const net::Card& card : members)
    domains.push_back(
        {card.package, card.cache, static_cast<std::uint32_t>(process_of(card.address))});
  return domains;
}

}  // namespace

std::shared_ptr<const Team> Team::of(const Roster& roster, const Teams& teams, int team) {
  const std::uint64_t variant = static_cast<std::uint64_t>(teams.level()) << 32 | team;
  return roster.derived<Team>(variant, [&] {
    std::vector<net::Card> members(teams.size(team));
    for (int member = 0; member < teams.size(team); ++member)
      members[member] = roster.card(teams.rank({team, member}));
    return std::make_shared<const Team>(members);
  });
}

// docs/collectives.md promises that a power of two of threads round a small sum as MPICH does.
Team::Team(std::span<const net::Card> members)
    : clique_starts_(find_cliques(members)),
      tree_(domains_of(members), cliques() == 1 && std::has_single_bit(members.size())) {
  for (const net::Card& card : members) doorbells_.push_back(hold_doorbell(card));
}

int Team::clique_of(int member) const {
  return static_cast<int>(std::ranges::upper_bound(clique_starts_, member) -
                          clique_starts_.begin()) -
         1;
}

}  // namespace mpix::core::collectives
