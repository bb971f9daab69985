// The one binomial tree, for collectives and constructors.
#pragma once

#include <algorithm>
#include <cstdint>

namespace mpix::core::collectives {

struct Range {
  int first = 0;
  int end = 0;
};

// One node's view of a tree over the nodes 0 to size - 1. Every subtree holds consecutive nodes,
// wherever the root is. So it keeps the order of operands, and a subtree's records are contiguous.
class BinomialTree {
 public:
  struct Branch {
    int head = -1;  // -1 if there is none at this level
    Range nodes;
  };

  // A node has 2^bits - 1 branches of each size. More make the tree lower, but then a node's
  // branches of one size are no longer next to what it has gathered before them.
  BinomialTree(int node, int size, int root, int bits = 1)
      : node_(node), size_(size), root_(root), bits_(bits) {
    for (; std::int64_t{1} << height_ * bits < size_; ++height_) {
      if (const int head = block(node_, height_ + 1).head; head != node_) {
        parent_ = head;
        break;
      }
    }
  }

  int parent() const { return parent_; }  // -1 at the root
  Range subtree() const { return block(node_, height_).nodes; }
  // Branches grow with the level.
  int levels() const { return height_ * siblings(); }
  Branch branch(int level) const {
    if (bits_ == 1) return block(node_ ^ 1 << level, level);
    const int height = level / siblings();
    return block(node_ ^ std::int64_t{1 + level % siblings()} << height * bits_, height);
  }

 private:
  int siblings() const { return (1 << bits_) - 1; }

  // The aligned block of that height round `node`. The root heads every block that it is in.
  Branch block(std::int64_t node, int height) const {
    const std::int64_t width = std::int64_t{1} << height * bits_;
    if ((node & -width) >= size_) return {};
    const int first = static_cast<int>(node & -width);
    const int end = static_cast<int>(std::min<std::int64_t>(first + width, size_));
    return {root_ >= first && root_ < end ? root_ : first, {first, end}};
  }

  int node_;
  int size_;
  int root_;
  int bits_;
  int height_ = 0;
  int parent_ = -1;
};

}  // namespace mpix::core::collectives
