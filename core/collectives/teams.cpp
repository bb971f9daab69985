// Forms the teams from the ranks' cards, which are the same everywhere.
#include "core/collectives/teams.hpp"

#include <algorithm>
#include <unordered_map>

#include "net/transports.hpp"

namespace mpix::core::collectives {

Teams::Teams(const Roster& roster, net::Process own_process, int most_members) {
  std::vector<int> sizes;
  std::unordered_map<net::Process, int> growing;
  for (const Member& member : roster) {
    const int fresh = static_cast<int>(sizes.size());
    int team = fresh;
    if (allows_direct_access(*member.contact)) {
      int& latest = growing.try_emplace(process_of(member.contact->address), fresh).first->second;
      if (latest != fresh && sizes[latest] == most_members) latest = fresh;
      team = latest;
    }
    if (team == fresh) sizes.push_back(0);
    places_.push_back({team, sizes[team]++});
  }

  starts_.push_back(0);
  for (const int size : sizes) starts_.push_back(starts_.back() + size);
  largest_ = *std::max_element(sizes.begin(), sizes.end());
  ranks_.resize(roster.size());
  doorbells_.resize(sizes.size());
  for (int rank = 0; rank < static_cast<int>(roster.size()); ++rank) {
    const auto [team, member] = places_[rank];
    ranks_[start(team) + member] = rank;
    const net::Card& card = *roster[rank].contact;
    if (sizes[team] > 1 && process_of(card.address) == own_process) {
      doorbells_[team].push_back(hold_doorbell(card));
    }
  }
  if (!std::is_sorted(ranks_.begin(), ranks_.end())) {
    apart_ = std::make_unique<Teams>(roster, own_process, 1);
  }
}

}  // namespace mpix::core::collectives
