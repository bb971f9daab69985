// Flow control, on a clock of the test's own.
#include "core/endpoint/flow_control.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace mpix::core {
namespace {

using namespace std::chrono_literals;

constexpr net::Address fast{1};
constexpr net::Address other{2};
constexpr std::size_t mebibyte = 1 << 20;

// An endpoint whose senders always have another packet.
class Flooded : public testing::Test {
 protected:
  bool offer(net::Address sender) {
    const bool open = flow.is_open(queue.bytes());
    if (!open && !flow.admits(sender, now)) return false;
    UnexpectedMessage& arrival = queue.add(key_of(sender), sender, 0, payload);
    if (!open) flow.note_admitted(arrival);
    return true;
  }
  std::size_t poll(net::Address sender) {
    std::size_t taken = 0;
    while (offer(sender)) ++taken;
    return taken;
  }
  void take(net::Address sender) {
    UnexpectedMessage& arrival = *queue.find(key_of(sender));
    queue.remove(arrival);
    flow.note_taken(arrival, queue.bytes());
    queue.recycle(arrival);
  }
  // As the progress thread does.
  void pass(std::chrono::milliseconds time, const std::vector<net::Address>& senders = {fast}) {
    for (const auto end = now + time; now < end; now += 10ms) {
      for (const net::Address sender : senders) poll(sender);
    }
  }
  static Key key_of(net::Address sender) { return {Context{}, static_cast<int>(sender), 0}; }

  FlowControl flow;
  UnexpectedQueue queue;
  FlowControl::Time now = FlowControl::Time{} + 1h;
  std::vector<std::byte> payload = std::vector<std::byte>(8200);
};

TEST_F(Flooded, SendersTogetherGainAtTheSlowRateWhileTheReceiverIsAway) {
  pass(3s, {fast, other});
  EXPECT_GT(queue.bytes(), 60 * mebibyte);
  EXPECT_LT(queue.bytes(), 70 * mebibyte);
}

TEST_F(Flooded, ASteadyReceiverHoldsLittleMoreThanTheBudget) {
  for (int i = 0; i < 3000; ++i) {
    pass(100ms);
    take(fast);
    ASSERT_LT(queue.bytes(), FlowControl::budget + 3 * mebibyte) << i;
  }
}

TEST_F(Flooded, TakingOneSendersMessagesDoesNotStopAnotherForGood) {
  poll(other);
  for (int i = 0; i < 200; ++i) {
    pass(10ms);
    take(other);
  }
  EXPECT_GT(queue.bytes(), FlowControl::budget + 10 * mebibyte);
}

TEST_F(Flooded, AWaitingReceiverLetsInTheSenderThatItAwaits) {
  const auto awaits_fast = [](net::Address sender) { return sender == fast; };
  poll(fast);
  poll(other);
  flow.grant_credit(now, awaits_fast);
  EXPECT_GT(poll(fast), 0U);
  EXPECT_EQ(poll(other), 0U);
  // The other may be what the awaited one is waiting for.
  flow.grant_credit(now += 5ms, awaits_fast);
  EXPECT_GT(poll(other), 0U);
}

TEST_F(Flooded, TestsBetweenReceivesAreNoWait) {
  poll(fast);
  for (int i = 0; i < 100; ++i) {
    take(fast);
    flow.grant_credit(now, [](net::Address) { return true; });
    ASSERT_EQ(poll(fast), 0U);
  }
}

}  // namespace
}  // namespace mpix::core
