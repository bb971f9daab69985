// The key table and the two matching queues against plain lists; handles; tasks.
#include "core/endpoint/posted.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>
#include <set>
#include <thread>

#include "core/communicator/communicator.hpp"
#include "core/endpoint/task.hpp"
#include "core/endpoint/unexpected.hpp"
#include "core/handle_table.hpp"
#include "mpix/include/mpix/endpoints.h"
#include "tests/harness/wrong_handle.hpp"

namespace mpix::core {
namespace {

// With few tags the queues are long, and with many the table grows.
class Random : public testing::TestWithParam<int> {
 protected:
  static constexpr int steps = 6000;

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  // Phases in which the queues fill alternate with phases in which they empty.
  bool adds(int step) { return below(100) < (step / 1000 % 2 == 0 ? 70 : 10); }
  Key message() { return {Context(below(2) * (1ULL << 40)), below(3), below(GetParam())}; }
  Key receive(bool wildcards) {
    const Key key = message();
    return {key.context, wildcards && below(5) == 0 ? MPI_ANY_SOURCE : key.source(),
            wildcards && below(5) == 0 ? MPI_ANY_TAG : key.tag()};
  }

 private:
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};
INSTANTIATE_TEST_SUITE_P(Tags, Random, testing::Values(1, 2, 7, 40, 300));

TEST_P(Random, KeyTableKeepsAQueueForEachKey) {
  KeyTable table;
  std::list<KeyedItem> model;
  for (int step = 0; step < steps; ++step) {
    const Key key = message();
    const auto head = std::find_if(model.begin(), model.end(),
                                   [&](const KeyedItem& item) { return item.key == key; });
    ASSERT_EQ(*table.find(key), head != model.end() ? &*head : nullptr) << step;
    if (adds(step)) {
      table.push(model.emplace_back(KeyedItem{key}));
    } else if (head != model.end() && below(2) == 0) {
      ASSERT_EQ(&table.pop(table.find(key)), &*head) << step;
      model.erase(head);
    } else if (!model.empty()) {
      const auto any = std::next(model.begin(), below(model.size()));
      ASSERT_TRUE(table.remove(*any)) << step;
      ASSERT_FALSE(table.remove(*any)) << step;
      model.erase(any);
    }
    ASSERT_EQ(table.empty(), model.empty()) << step;
    if (step % 100 == 0) ASSERT_EQ(table.items().size(), model.size()) << step;
  }
}

TEST_P(Random, AMessageTakesTheOldestReceiveThatMatches) {
  PostedQueue posted;
  std::list<PostedReceive> model;
  for (int step = 0; step < steps; ++step) {
    if (adds(step)) {
      posted.add(model.emplace_back(PostedReceive{{receive(step > steps / 3)}}));
    } else if (!model.empty() && below(4) == 0) {
      const auto cancelled = std::next(model.begin(), below(model.size()));
      ASSERT_TRUE(posted.remove(*cancelled)) << step;
      model.erase(cancelled);
    } else {
      const Key key = message();
      const auto oldest = std::find_if(model.begin(), model.end(), [&](const PostedReceive& each) {
        return matches(each.key, key);
      });
      ASSERT_EQ(posted.take(key), oldest != model.end() ? &*oldest : nullptr) << step;
      if (oldest == model.end()) continue;
      ASSERT_FALSE(posted.remove(*oldest)) << step;
      model.erase(oldest);
    }
  }
  EXPECT_EQ(posted.all().size(), model.size());
}

TEST_P(Random, AReceiveTakesTheOldestMessageThatMatches) {
  UnexpectedQueue unexpected;
  std::list<std::pair<Key, std::string>> model;
  std::size_t deepest = 0;
  for (int step = 0; step < steps; ++step) {
    if (adds(step)) {
      const auto& [key, payload] = model.emplace_back(
          message(), std::to_string(step) + std::string(below(1 << below(15)), 'x'));
      unexpected.add(key, net::Address{1}, 0, std::as_bytes(std::span(payload)));
      deepest = std::max(deepest, model.size());
      continue;
    }
    const Key key = receive(true);
    const auto oldest = std::find_if(model.begin(), model.end(),
                                     [&](const auto& each) { return matches(key, each.first); });
    UnexpectedMessage* found = unexpected.find(key);
    ASSERT_EQ(found != nullptr, oldest != model.end()) << step;
    if (found == nullptr) continue;
    const auto payload = found->payload();
    ASSERT_EQ(std::string(reinterpret_cast<const char*>(payload.data()), payload.size()),
              oldest->second);
    unexpected.remove(*found);
    unexpected.recycle(*found);
    model.erase(oldest);
  }
  EXPECT_EQ(unexpected.deepest(), deepest);
}

using Table = HandleTable<int, abi::Comm>;

TEST(HandleTable, FindsNothingForStaleAndForeignHandles) {
  static constinit Table table;
  int object = 0;
  const MPI_Comm handle = table.add(&object);
  EXPECT_TRUE(abi::Comm::is_ours(handle));
  EXPECT_EQ(table.find(handle), &object);
  EXPECT_EQ(tworld_handle, MPIX_COMM_TWORLD);
  EXPECT_EQ(process_handle, MPIX_COMM_PROCESS);
  for (const MPI_Comm foreign : {MPI_COMM_NULL, MPI_COMM_WORLD, tworld_handle,
                                 abi::Comm::make(abi::Comm::index_of(handle) + 1), MPI_Comm{},
                                 harness::wrong_handle<MPI_Comm>(-1)})
    EXPECT_EQ(table.find(foreign), nullptr);
  table.remove(handle);
  for (int i = 0; i < 1000; ++i) {
    const MPI_Comm later = table.add(&object);
    ASSERT_EQ(table.find(handle), nullptr);
    table.remove(later);
  }
}

TEST(HandleTable, ReusesSlotsAndSaysWhenItIsFull) {
  static constinit Table table;
  std::set<MPI_Comm> seen;
  for (int i = 0; i < 10000; ++i) table.remove(*seen.insert(table.add(nullptr)).first);
  EXPECT_LT(seen.size(), 2000U);
  const auto fill = [&] {
    for (std::uint32_t i = 0; i < Table::capacity; ++i) table.add(nullptr);
  };
  EXPECT_THROW(fill(), Error);
  table.remove(*seen.begin());
  EXPECT_EQ(table.add(nullptr), *seen.begin());
}

TEST(HandleTable, GivesThreadsHandlesOfTheirOwn) {
  static constinit Table table;
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) {
    thread = std::jthread([&] {
      int object = 0;
      for (int i = 0; i < 5000; ++i) {
        const MPI_Comm handle = table.add(&object);
        ASSERT_EQ(table.find(handle), &object);
        table.remove(handle);
      }
    });
  }
}

// A tree of tasks, whose leaves each wait for the clock to pass a random time, or do not wait.
struct Tree {
  Task grow(int depth) {
    const std::shared_ptr<int> frame = frames;
    if (depth == 0) {
      const int due = clock + static_cast<int>(random() % 3);
      co_await until([&] { return clock >= due; });
      trace += clock == due ? "." : "wrong time";
      co_return;
    }
    trace += "(";
    for (auto children = random() % 4; children > 0; --children) co_await grow(depth - 1);
    trace += ")";
  }

  // The same, as plain recursion.
  void model(int depth) {
    if (depth == 0) {
      clock += static_cast<int>(random() % 3);
      trace += ".";
      return;
    }
    trace += "(";
    for (auto children = random() % 4; children > 0; --children) model(depth - 1);
    trace += ")";
  }

  std::mt19937 random;
  int clock = 0;
  std::string trace{};
  std::shared_ptr<int> frames = std::make_shared<int>();
};

TEST(Strand, RunsNestedTasksAsRecursionWouldOnAnyThread) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Tree model{std::mt19937(seed)};
    model.model(4);
    Tree tree{std::mt19937(seed)};
    Strand strand(tree.grow(4));
    EXPECT_EQ(tree.trace, "");
    for (auto progress = strand.advance(); progress != Strand::Progress::finished;) {
      ASSERT_EQ(strand.advance(), Strand::Progress::none);
      ++tree.clock;
      if (seed < 10) {
        std::jthread([&] { progress = strand.advance(); }).join();
      } else {
        progress = strand.advance();
      }
    }
    EXPECT_EQ(tree.trace, model.trace) << seed;
    EXPECT_EQ(tree.clock, model.clock) << seed;
    EXPECT_EQ(tree.frames.use_count(), 1);
  }
}

Task fail_when(const bool& go, int depth, std::shared_ptr<int> frames) {
  if (depth > 0) co_await fail_when(go, depth - 1, frames);
  co_await until([&] { return go; });
  throw std::range_error(std::to_string(depth));
}

TEST(Strand, PassesAnErrorUpAndPrefersTheFirstNoted) {
  bool go = false;
  Strand strand(fail_when(go, 3, nullptr));
  EXPECT_EQ(strand.advance(), Strand::Progress::some);
  go = true;
  EXPECT_EQ(strand.advance(), Strand::Progress::finished);
  EXPECT_THROW(strand.rethrow(), std::range_error);
  strand.note(std::make_exception_ptr(std::length_error("first")));
  strand.note(std::make_exception_ptr(std::domain_error("second")));
  EXPECT_THROW(strand.rethrow(), std::length_error);
}

TEST(Strand, DestroysEveryFrameOfAnUnfinishedTask) {
  const bool go = false;
  const auto frames = std::make_shared<int>();
  {
    Strand strand(fail_when(go, 20, frames));
    strand.advance();
    EXPECT_GT(frames.use_count(), 21);
  }
  EXPECT_EQ(frames.use_count(), 1);
}

}  // namespace
}  // namespace mpix::core
