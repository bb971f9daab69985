// What the verbs port and the tunnel's port both owe a receiver that declines, and a process that
// runs out of memory.
#include "tests/verbs/rig.hpp"
#include "tests/verbs/shortage.hpp"

namespace mpix::net::verbs {
namespace {

using namespace std::chrono_literals;

TEST(Flow, DeclinedPacketsStopOnlyTheirSenderAndComeLaterInOrder) {
  for (const std::size_t bytes : {0, 8192}) {
    on_each_rig(3, [&](Rig& rig) {
      rig.send(rig[0], rig[1], 30);
      rig[1].declines = {rig[0].card->address};
      EXPECT_GT(rig.fill(rig[0], rig[1], bytes), 0);
      rig.send(rig[2], rig[1], 300);
      rig.send(rig[1], rig[0], 300);
      rig.send(rig[0], rig[2], 300);
      EXPECT_EQ(rig[1].received_from(rig[0]), 30);
      rig[1].declines.clear();
      rig.send(rig[0], rig[1], 300);
    });
  }
}

TEST(Flow, ADeclinedPacketNeedsAPollButIsNoWork) {
  on_each_rig(2, [](Rig& rig) {
    rig[1].declines = {rig[0].card->address};
    rig.fill(rig[0], rig[1], 100);
    rig[0].stopped = true;
    rig.pass(100ms);
    for (int i = 0; i < 100; ++i) {
      rig[1].port->rest();
      ASSERT_FALSE(rig[1].port->poll(rig[1]));
      ASSERT_TRUE(rig[1].port->needs_poll());
    }
  });
}

TEST(Flow, APortThatNobodyPollsStopsItsSender) {
  on_each_rig(2, [](Rig& rig) {
    rig[1].stopped = true;
    rig.fill(rig[0], rig[1], 1000);
    rig[1].stopped = false;
    rig.send(rig[0], rig[1], 300);
  });
}

TEST(Flow, AReceiverThatClosesLeavesItsSenderRoom) {
  on_each_rig(2, [](Rig& rig) {
    rig[1].declines = {rig[0].card->address};
    rig.fill(rig[0], rig[1], 8192);
    rig.close(rig[1]);
    int sent = 0;
    rig.until([&] { return rig[0].try_send(rig[1], 8192) && ++sent == 500; });
    rig.until([&] { return rig[0].port->forget(rig[1].card->address); });
    EXPECT_EQ(rig[0].losses, "");
  });
}

TEST(Flow, ASenderCanCloseButIsGoneOnlyWhenItsPacketsAreTaken) {
  on_each_rig(2, [](Rig& rig) {
    rig[1].declines = {rig[0].card->address};
    const int packets = rig.fill(rig[0], rig[1], 1000);
    Link& to_sender = rig[1].link(rig[0]);
    EXPECT_FALSE(to_sender.peer_gone());
    rig.close(rig[0]);
    rig.pass(30ms);
    EXPECT_FALSE(to_sender.peer_gone());
    rig[1].declines.clear();
    rig.until([&] { return to_sender.peer_gone(); });
    EXPECT_EQ(rig[1].received_from(rig[0]), packets);
  });
}

TEST(Flow, ALinkThatWasNeverUsedCanBeForgotten) {
  on_each_rig(2, [](Rig& rig) {
    EXPECT_FALSE(rig[0].link(rig[1]).peer_gone());
    EXPECT_TRUE(rig[0].port->forget(rig[1].card->address));
    rig.all_to_all(5);
  });
}

TEST(Flow, LackOfMemoryLosesAndRepeatsNothing) {
  for (unsigned seed = 1; seed <= 8; ++seed) {
    SCOPED_TRACE(seed);
    on_each_rig(3, [&](Rig& rig) {
      const Shortage shortage(2 + seed * seed / 2, seed);
      rig.transfer(rig[0], rig[1], large_bytes);
      rig[1].declines = {rig[0].card->address};
      rig.fill(rig[0], rig[1], 500);
      rig[1].declines.clear();
      rig.all_to_all(40);
      rig.transfer(rig[2], rig[0], large_bytes);
      rig.close(rig[0]);
      EXPECT_GT(shortage.failures(), 0);
      EXPECT_EQ(rig[0].losses + rig[1].losses + rig[2].losses, "");
    });
  }
}

}  // namespace
}  // namespace mpix::net::verbs
