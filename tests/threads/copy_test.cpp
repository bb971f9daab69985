// The copy engine: exact bytes with every kind of store, and the tuner's choices on made-up costs.
#include <gtest/gtest.h>

#include <vector>

#include "threads/bulk_copy.hpp"

namespace mpix::threads {
namespace {

template <class Copy>
void expect_exact(Copy copy) {
  std::vector<std::byte> from(9000);
  for (std::size_t i = 0; i < from.size(); ++i) from[i] = static_cast<std::byte>(1 + i % 251);
  for (const std::size_t bytes : {0, 1, 63, 64, 65, 127, 1088, 2047, 2048, 2049, 8255}) {
    for (std::size_t offset = 0; offset <= 64; ++offset) {
      std::vector<std::byte> got(from.size()), expected(from.size());
      std::copy_n(&from[3], bytes, &expected[offset]);
      copy(&got[offset], &from[3], bytes);
      ASSERT_TRUE(got == expected) << bytes << " bytes at " << offset;
    }
  }
}

TEST(BulkCopy, CopiesExactlyItsBytesAtAnyAlignment) {
  for (const Stores stores : {Stores::vector, Stores::string, Stores::streaming})
    expect_exact([&](auto... arguments) { copy_with(stores, arguments...); });
  expect_exact(bulk_copy);
  expect_exact(plain_copy);
}

TEST(BulkCopy, CopiesExactlyWhereTheTargetLiesJustPastTheSourceInItsPage) {
  constexpr std::size_t apart = 16 * 4096;
  std::vector<std::byte> before(2 * apart);
  for (std::size_t i = 0; i < before.size(); ++i) before[i] = static_cast<std::byte>(i % 251);
  for (const std::size_t bytes : {64, 16'383, 16'384, 50'001}) {
    for (const std::size_t past : {1, 31, 63}) {
      std::vector<std::byte> got = before, expected = before;
      ASSERT_TRUE(is_aliased(&got[5 + apart + past], &got[5]));
      std::copy_n(&before[5], bytes, &expected[5 + apart + past]);
      copy_with(Stores::string, &got[5 + apart + past], &got[5], bytes);
      ASSERT_TRUE(got == expected) << bytes << " bytes, " << past << " past";
    }
  }
}

using Costs = std::array<float, 4>;

// The mean cost of that many uses.
float use(Tuner& tuner, int uses, const Costs& costs) {
  float sum = 0;
  for (int i = 0; i < uses; ++i) {
    const Tuner::Turn turn = tuner.next(4);
    sum += costs[turn.choice];
    if (turn.timed()) tuner.record(turn, costs[turn.choice]);
  }
  return sum / static_cast<float>(uses);
}

TEST(Tuner, FindsTheCheapestSoonAndSpendsLittleOnTrials) {
  Tuner tuner;
  use(tuner, 20, {3, 3, 1, 3});
  EXPECT_EQ(tuner.best(), 2U);
  EXPECT_LT(use(tuner, 10000, {3, 3, 1, 3}), 1.03);
}

TEST(Tuner, NoticesAChangeInItsOwnChoiceSoonAndInAnotherAtLast) {
  Tuner tuner;
  use(tuner, 3000, {1, 2, 2, 2});
  use(tuner, 150, {5, 5, 5, 2});
  EXPECT_EQ(tuner.best(), 3U);
  use(tuner, 3000, {5, 5, 5, 2});
  use(tuner, 1040, {5, 1, 5, 2});
  EXPECT_EQ(tuner.best(), 1U);
}

TEST(Tuner, KeepsItsChoiceThroughAnInterruptASmallGainAndLostReports) {
  Tuner tuner;
  for (int i = 0; i < 5000; ++i) {
    const Tuner::Turn turn = tuner.next(4);
    const float cost = Costs{1, 0.95F, 2, 2}[turn.choice] + (i % 7 == 0 ? 100.0F : 0.0F);
    if (turn.timed() && turn.choice != 3) tuner.record(turn, cost);
    ASSERT_EQ(tuner.best(), 0U) << i;
  }
}

}  // namespace
}  // namespace mpix::threads
