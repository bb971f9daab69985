// Deals the aggregators to the nodes, and spreads them within each.
#include "core/file/aggregators.hpp"

#include <algorithm>
#include <climits>
#include <map>

namespace mpix::core::file {

std::vector<int> choose_aggregators(std::span<const net::Process> nodes, const Hints& hints) {
  // One core cannot copy as fast as a node's adapter sends, but many would fight over the inode.
  constexpr int usual_in_node = 4;
  const std::size_t most = hints.aggregators != 0 ? hints.aggregators : INT_MAX;
  std::size_t most_in_node = hints.aggregators_in_node;
  if (most_in_node == 0) most_in_node = hints.aggregators != 0 ? most : usual_in_node;

  std::map<net::Process, std::vector<int>> ranks_in_node;
  for (int rank = 0; rank < std::ssize(nodes); ++rank) ranks_in_node[nodes[rank]].push_back(rank);
  // The turn at which a rank is dealt, and the rank.
  std::vector<std::pair<std::size_t, int>> candidates;
  for (const auto& [node, ranks] : ranks_in_node) {
    const std::size_t count = std::min(most_in_node, ranks.size());
    for (std::size_t turn = 0; turn < count; ++turn)
      candidates.emplace_back(turn, ranks[turn * ranks.size() / count]);
  }
  std::sort(candidates.begin(), candidates.end());
  std::vector<int> chosen(std::min(most, candidates.size()));
  for (std::size_t index = 0; index < chosen.size(); ++index)
    chosen[index] = candidates[index].second;
  return chosen;
}

}  // namespace mpix::core::file
