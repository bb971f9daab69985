// Walks a team's tree as TeamSync does.
#include "tests/scale/cache_lines.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/collectives/team_tree.hpp"
#include "threads/topology.hpp"

namespace mpix::simulation {

using core::collectives::TeamTree;

MeetingCost count_cache_lines(int ranks) {
  setenv("HWLOC_SYNTHETIC", "package:2 l3:16 core:8 pu:1", 1);
  const threads::NodeTopology node = threads::NodeTopology().confined_to({});
  unsetenv("HWLOC_SYNTHETIC");
  std::vector<TeamTree::Domains> members;
  for (int rank = 0; rank < ranks; ++rank) {
    const int core = rank < ranks / 2 ? rank : node.cores() / 2 + rank - ranks / 2;
    members.push_back({node.package_of(core), node.cache_of(core), 0});
  }
  const TeamTree tree(members, false);

  // Whoever comes last to a group reads its counter and the cells of the other children.
  int longest_climb = 0;
  std::vector<std::set<std::uint32_t>> sockets(tree.nodes());
  for (int member = 0; member < ranks; ++member) {
    int lines = 0;
    for (int group = tree.parent(member); group >= 0; group = tree.parent(group)) {
      lines += static_cast<int>(tree.children(group).size());
      sockets[group].insert(members[member][0]);
    }
    longest_climb = std::max(longest_climb, lines);
  }
  // Every member reads the cells at the top: in a broadcast only to learn that there is room.
  const int top = static_cast<int>(tree.top().size());
  int crossing = top;
  for (int group = ranks; group < tree.nodes(); ++group) {
    if (sockets[group].size() > 1) crossing += 1 + static_cast<int>(tree.children(group).size());
  }
  // A reader of a broadcast adds the root's own cell.
  const int root_cell = tree.height() > 1 ? 1 : 0;
  return {{longest_climb + top, crossing}, {longest_climb + top + root_cell, crossing + root_cell}};
}

}  // namespace mpix::simulation
