// The tree's shape, for every size up to a bound and every root.
#include "core/collectives/binomial_tree.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace mpix::core::collectives {
namespace {

// Counts the visits to each node, from this one down.
void descend(int node, int size, int root, int bits, std::vector<int>& visits) {
  ++visits[node];
  const BinomialTree tree(node, size, root, bits);
  for (int level = 0; level < tree.levels(); ++level) {
    const auto branch = tree.branch(level);
    if (branch.head < 0) continue;
    const BinomialTree child(branch.head, size, root, bits);
    ASSERT_EQ(child.parent(), node);
    ASSERT_EQ(child.subtree().first, branch.nodes.first);
    ASSERT_EQ(child.subtree().end, branch.nodes.end);
    descend(branch.head, size, root, bits, visits);
  }
}

TEST(BinomialTree, ReachesEveryNodeOnce) {
  for (int size = 1; size <= 70; ++size) {
    for (int root = 0; root < size; ++root) {
      for (const int bits : {1, 2, 4}) {
        std::vector<int> visits(size);
        descend(root, size, root, bits, visits);
        ASSERT_EQ(visits, std::vector<int>(size, 1)) << size << " nodes, root " << root;
      }
    }
  }
}

}  // namespace
}  // namespace mpix::core::collectives
