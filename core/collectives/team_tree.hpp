// The levels within a team: a tree that follows the node's packages, caches and processes.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace mpix::core::collectives {

// The first nodes are the members, and each later one is a *group* of consecutive members. The root
// is no node: its children are the *top*.
class TeamTree {
 public:
  // No rank reads more than this many lines at one level.
  static constexpr std::size_t widest = 8;

  // Where a member is, from the outermost domain inwards.
  using Domains = std::array<std::uint32_t, 3>;

  // With `in_pairs`, every group is a power of two in size and starts at a multiple of that, as in
  // recursive doubling. Domains that do not allow it are ignored.
  TeamTree(std::span<const Domains> members, bool in_pairs);

  int nodes() const { return static_cast<int>(nodes_.size()); }
  std::span<const int> top() const { return top_; }
  // -1 at the top.
  int parent(int node) const { return nodes_[node].parent; }
  std::span<const int> children(int node) const { return nodes_[node].children; }
  // The most nodes on the way from a member to the top, both included.
  int height() const { return height_; }

  // The fewest nodes that hold just the members before this one, in order.
  std::vector<int> before(int member) const;

 private:
  struct Node {
    int parent = -1;
    int height = 1;
    std::vector<int> children;
  };

  std::vector<int> divide(std::span<const Domains> members, int first, std::size_t level);
  int join(std::span<const int> children);

  bool in_pairs_;
  std::vector<Node> nodes_;
  std::vector<int> top_;
  int height_ = 1;
};

}  // namespace mpix::core::collectives
