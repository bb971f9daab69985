// The choice of aggregators, on jobs of more nodes than a test can have.
#include "core/file/aggregators.hpp"

#include <gtest/gtest.h>

#include <climits>

namespace {

using mpix::core::file::choose_aggregators;
using Ranks = std::vector<int>;

std::vector<mpix::net::Process> nodes_of(int nodes, int ranks_in_node) {
  std::vector<mpix::net::Process> all(static_cast<std::size_t>(nodes) * ranks_in_node);
  for (int rank = 0; rank < std::ssize(all); ++rank)
    all[rank] = mpix::net::Process{rank / ranks_in_node};
  return all;
}

TEST(Aggregators, TakeTurnsAmongTheNodesAndSpreadWithinEach) {
  EXPECT_EQ(choose_aggregators(nodes_of(2, 8), {}), (Ranks{0, 8, 2, 10, 4, 12, 6, 14}));
  EXPECT_EQ(choose_aggregators(nodes_of(3, 1), {}), (Ranks{0, 1, 2}));
}

TEST(Aggregators, FollowTheHints) {
  const auto nodes = nodes_of(3, 6);
  EXPECT_EQ(choose_aggregators(nodes, {.aggregators = 2}), (Ranks{0, 6}));
  EXPECT_EQ(choose_aggregators(nodes, {.aggregators = 17}).size(), 17U);
  EXPECT_EQ(choose_aggregators(nodes, {.aggregators_in_node = 1}), (Ranks{0, 6, 12}));
  EXPECT_EQ(choose_aggregators(nodes, {.aggregators = 9, .aggregators_in_node = 2}).size(), 6U);
  EXPECT_EQ(choose_aggregators(nodes, {.aggregators_in_node = INT_MAX}).size(), nodes.size());
}

TEST(Aggregators, AreFewAmongAMillionRanks) {
  const Ranks chosen = choose_aggregators(nodes_of(8192, 128), {});
  ASSERT_EQ(chosen.size(), 4 * 8192U);
  for (int node = 0; node < 8192; ++node) EXPECT_EQ(chosen[node] / 128, node);
}

}  // namespace
