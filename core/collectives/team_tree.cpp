// Builds a team's tree from the top down.
#include "core/collectives/team_tree.hpp"

#include <algorithm>
#include <numeric>

namespace mpix::core::collectives {

TeamTree::TeamTree(std::span<const Domains> members, bool in_pairs)
    : in_pairs_(in_pairs), nodes_(members.size()) {
  top_ = divide(members, 0, 0);
  for (const int node : top_) height_ = std::max(height_, nodes_[node].height);
}

// Gives at most `widest` nodes that together hold these members, of which the first is `first`.
std::vector<int> TeamTree::divide(std::span<const Domains> members, int first, std::size_t level) {
  std::vector<int> nodes;
  if (members.size() <= widest || level == Domains().size()) {
    nodes.resize(members.size());
    std::iota(nodes.begin(), nodes.end(), first);
  } else {
    std::vector<std::span<const Domains>> parts;
    for (auto start = members.begin(); start != members.end(); start = parts.back().end()) {
      parts.emplace_back(start, std::find_if(start, members.end(), [&](const Domains& other) {
                           return other[level] != (*start)[level];
                         }));
    }
    const auto is_even = [&](auto part) { return part.size() == parts[0].size(); };
    if (parts.size() == 1 || (in_pairs_ && !std::ranges::all_of(parts, is_even)))
      return divide(members, first, level + 1);
    for (const auto part : parts) {
      const int offset = static_cast<int>(part.data() - members.data());
      nodes.push_back(join(divide(part, first + offset, level + 1)));
    }
  }
  while (nodes.size() > widest) {
    std::vector<int> groups;
    for (std::size_t start = 0; start < nodes.size(); start += widest)
      groups.push_back(
          join(std::span(nodes).subspan(start, std::min(widest, nodes.size() - start))));
    nodes = std::move(groups);
  }
  return nodes;
}

int TeamTree::join(std::span<const int> children) {
  if (children.size() == 1) return children[0];
  Node group{-1, 0, {children.begin(), children.end()}};
  for (const int child : children) {
    nodes_[child].parent = nodes();
    group.height = std::max(group.height, nodes_[child].height + 1);
  }
  nodes_.push_back(std::move(group));
  return nodes() - 1;
}

std::vector<int> TeamTree::before(int member) const {
  std::vector<int> found;
  for (int node = member; node >= 0; node = parent(node)) {
    const std::span<const int> siblings = parent(node) >= 0 ? children(parent(node)) : top();
    found.insert(found.begin(), siblings.begin(), std::ranges::find(siblings, node));
  }
  return found;
}

}  // namespace mpix::core::collectives
