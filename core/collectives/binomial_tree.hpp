// The one binomial tree, for collectives and constructors.
#pragma once

#include <algorithm>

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

  BinomialTree(int node, int size, int root) : node_(node), size_(size), root_(root) {
    for (; 1 << levels_ < size_; ++levels_) {
      if (const int head = block(node_, levels_ + 1).head; head != node_) {
        parent_ = head;
        break;
      }
    }
  }

  int parent() const { return parent_; }  // -1 at the root
  Range subtree() const { return block(node_, levels_).nodes; }
  // Branches grow with the level.
  int levels() const { return levels_; }
  Branch branch(int level) const { return block(node_ ^ 1 << level, level); }

 private:
  // The aligned block of 2^level nodes round `node`. The root heads every block that it is in.
  Branch block(int node, int level) const {
    const int first = node >> level << level;
    if (first >= size_) return {};
    const int end = first + std::min(1 << level, size_ - first);
    return {root_ >= first && root_ < end ? root_ : first, {first, end}};
  }

  int node_;
  int size_;
  int root_;
  int levels_ = 0;
  int parent_ = -1;
};

}  // namespace mpix::core::collectives
