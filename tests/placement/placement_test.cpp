// How processes divide made-up nodes, and where memory goes.
#include "threads/placement.hpp"

#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

namespace mpix::threads {
namespace {

using Numbers = std::vector<int>;
using Masks = std::vector<Numbers>;

NodeTopology synthetic(const char* description) {
  setenv("HWLOC_SYNTHETIC", description, 1);
  NodeTopology topology;
  unsetenv("HWLOC_SYNTHETIC");
  return topology;
}

// Two sockets of four cores. Core i has the hardware threads i and i + 8.
NodeTopology two_sockets() { return synthetic("package:2 [numa] core:4 pu:2(indexes=2*8:1*2)"); }

Masks parts(const Masks& masks) {
  const NodeTopology node = two_sockets();
  Masks result(masks.size());
  for (int i = 0; i < std::ssize(masks); ++i) result[i] = divide_cores(node, masks, i);
  return result;
}

const Numbers whole{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
const Numbers first_socket{0, 1, 2, 3, 8, 9, 10, 11};
const Numbers second_socket{4, 5, 6, 7, 12, 13, 14, 15};

TEST(DivideCores, UnboundProcessesGetRunsOfWholeCores) {
  EXPECT_EQ(parts({whole}), Masks{whole});
  EXPECT_EQ(parts({whole, whole}), (Masks{first_socket, second_socket}));
  EXPECT_EQ(parts({whole, whole, whole}),
            (Masks{{0, 1, 8, 9}, {2, 3, 4, 10, 11, 12}, {5, 6, 7, 13, 14, 15}}));
}

TEST(DivideCores, ProcessesDealtToSocketsInTurnShareTheirOwn) {
  EXPECT_EQ(parts({first_socket, second_socket, first_socket, second_socket}),
            (Masks{{0, 1, 8, 9}, {4, 5, 12, 13}, {2, 3, 10, 11}, {6, 7, 14, 15}}));
}

TEST(DivideCores, DisjointMasksStayEvenOnOneCoresThreads) {
  const Masks masks{{0, 1}, {8, 9}, {5}};
  EXPECT_EQ(parts(masks), masks);
}

TEST(DivideCores, AWideMaskLeavesTheNarrowOneItsCores) {
  EXPECT_EQ(parts({whole, first_socket}), (Masks{second_socket, first_socket}));
  EXPECT_EQ(parts({{0, 1, 2}, {2, 3}}), (Masks{{0, 1}, {2, 3}}));
}

TEST(DivideCores, TooManyProcessesShareEvenly) {
  EXPECT_EQ(parts(Masks(4, {2, 3})), (Masks{{2}, {2}, {3}, {3}}));
}

TEST(DivideCores, RandomMasksAreKeptToAndOverlapOnlyInSingleCores) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Masks masks(1 + random() % 5);
    for (Numbers& mask : masks) {
      mask.resize(1 + random() % 8);
      std::iota(mask.begin(), mask.end(), static_cast<int>(random() % (9 - mask.size())));
    }
    const Masks result = parts(masks);
    std::set<int> offered;
    std::multiset<int> kept;
    for (std::size_t i = 0; i < masks.size(); ++i) {
      ASSERT_FALSE(result[i].empty()) << round;
      ASSERT_TRUE(std::ranges::includes(masks[i], result[i])) << round;
      offered.insert(masks[i].begin(), masks[i].end());
      kept.insert(result[i].begin(), result[i].end());
    }
    EXPECT_EQ(std::set(kept.begin(), kept.end()), offered) << round;
    // Only a process's first core can be one that was taken.
    EXPECT_LT(kept.size() - offered.size(), masks.size()) << round;
  }
}

TEST(Memory, IsOnTheHomesSocket) {
  const NodeTopology node = two_sockets();
  EXPECT_EQ(memory_node(node, 3), 0);
  EXPECT_EQ(memory_node(node, 4), 1);
  EXPECT_EQ(memory_node(node, 8), 0);
  EXPECT_EQ(memory_node(node.confined_to({6, 7}), 0), 1);
}

// The kernel's policy for the thread, or for an address.
std::pair<int, unsigned long> policy_of(void* address = nullptr) {
  int mode = -1;
  std::array<unsigned long, 64> nodes{};
  syscall(SYS_get_mempolicy, &mode, nodes.data(), 64 * nodes.size(), address,
          address != nullptr ? MPOL_F_ADDR : 0);
  return {mode == MPOL_PREFERRED_MANY ? MPOL_PREFERRED : mode, nodes[0]};
}

// hwloc is told that a made-up node is this one, whose NUMA node 0 is real.
TEST(Memory, TheKernelPrefersTheHomeUnlessTheUserChose) {
  if (policy_of().first != MPOL_DEFAULT) GTEST_SKIP() << "needs NUMA policies, and none set";
  setenv("HWLOC_THISSYSTEM", "1", 1);
  const NodeTopology node = synthetic("package:2 [numa] core:1 pu:1").confined_to({0, 1});
  unsetenv("HWLOC_THISSYSTEM");
  constexpr std::size_t bytes = 1 << 16;
  void* pages = mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::pair<int, unsigned long> at_home{MPOL_PREFERRED, 1};
  {
    const MemoryAtHome memory(node, 0);
    EXPECT_EQ(policy_of(), at_home);
    memory.keep({static_cast<std::byte*>(pages), bytes});
  }
  EXPECT_EQ(policy_of().first, MPOL_DEFAULT);
  EXPECT_EQ(policy_of(pages), at_home);
  munmap(pages, bytes);

  const unsigned long first_node = 1;
  ASSERT_EQ(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &first_node, 64), 0);
  {
    const MemoryAtHome memory(node, 0);
    EXPECT_EQ(policy_of().first, MPOL_INTERLEAVE);
  }
  EXPECT_EQ(policy_of().first, MPOL_INTERLEAVE);
  syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0);
}

}  // namespace
}  // namespace mpix::threads
