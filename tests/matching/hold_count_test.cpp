// The count that pending messages keep on their datatype.
#include "core/datatype/hold_count.hpp"

#include <gtest/gtest.h>

#include <barrier>
#include <thread>
#include <vector>

namespace mpix::core {
namespace {

TEST(HoldCount, OnlyTheFirstHolderTouchesTheCentralCountWhileTheOwnerLives) {
  HoldCount count;
  count.add(1);
  for (std::uint32_t holder = 2; holder < 300; ++holder) count.add(holder);
  EXPECT_EQ(count.central(), 2U);
  EXPECT_FALSE(count.drop_owners());
  count.add(300);
  for (std::uint32_t holder = 1; holder < 300; ++holder) EXPECT_FALSE(count.drop(holder));
  EXPECT_TRUE(count.drop(300));
}

TEST(HoldCount, ExactlyOneDropIsTheLastWhenTheOwnerRacesWithHolders) {
  constexpr std::uint32_t holders = 3;
  std::vector<HoldCount> counts(300);
  std::vector<std::atomic<int>> last_drops(counts.size());
  std::barrier all_hold(holders + 1);
  std::vector<std::jthread> threads;
  for (std::uint32_t holder = 0; holder <= holders; ++holder) {
    threads.emplace_back([&, holder] {
      for (std::size_t i = 0; i < counts.size(); ++i) {
        if (holder != 0) counts[i].add(holder);
        all_hold.arrive_and_wait();
        for (int round = 0; round < 50 && holder != 0; ++round) {
          counts[i].add(holder);
          EXPECT_FALSE(counts[i].drop(holder));
        }
        last_drops[i] += holder != 0 ? counts[i].drop(holder) : counts[i].drop_owners();
      }
    });
  }
  threads.clear();
  for (const auto& drops : last_drops) EXPECT_EQ(drops.load(), 1);
}

}  // namespace
}  // namespace mpix::core
