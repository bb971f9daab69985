// What only the fake device can show: hardware's limits, InfiniBand, and failures.
#include "net/verbs/wire_format.hpp"
#include "tests/verbs/fake_rig.hpp"

namespace mpix::net::verbs {
namespace {

using namespace std::chrono_literals;

// The other tests of this program get two unequal adapters. Building checks that nothing leaked.
class Rebuild : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo&) override {
    fake::Design design;
    design.devices = 2;
    design.second_mtu = 1024;
    design.second_read_depth = 2;
    fake::build(design);
  }
  void OnTestEnd(const testing::TestInfo&) override { fake::build({}); }
};
const bool listening = (testing::UnitTest::GetInstance()->listeners().Append(new Rebuild), true);

TEST(Fake, NoDeviceGivesNoTransportAndNoWord) {
  build([](auto& design) { design.devices = 0; });
  testing::internal::CaptureStderr();
  EXPECT_EQ(Transport::create({}), nullptr);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Fake, EachEndpointHasACqAQpAndAThreadDomain) {
  fake::build({});
  Rig rig(in_mode(Mode::ud), 5);
  rig.all_to_all(3);
  const fake::Census census = fake::census();
  EXPECT_EQ(census.cqs, 5);
  EXPECT_EQ(census.ud_qps, 5);
  EXPECT_EQ(census.thread_domains, 5);
  EXPECT_EQ(census.rc_qps, 0);
}

TEST(Fake, GoesOnWithoutThreadDomainsOrInlineData) {
  for (const char* call : {"ibv_alloc_td", "ibv_alloc_parent_domain"}) {
    build([&](auto& design) {
      design.fail = call;
      design.max_inline = 0;
      design.mtu = 256;
    });
    Rig rig(Options{});
    rig.all_to_all(40);
    EXPECT_EQ(fake::census().thread_domains, 0);
    EXPECT_EQ(fake::census().inline_sends, 0U);
  }
}

TEST(Fake, SmallMessagesGoInlineAndFewAreSignalled) {
  Rig rig(in_mode(Mode::rc));
  rig.connect(rig[0], rig[1]);
  const fake::Census before = fake::census();
  for (int i = 0; i < 1000; ++i) rig.send(rig[i % 2], rig[1 - i % 2], 1, 8);
  const fake::Census after = fake::census();
  EXPECT_GE(after.rc_sends - before.rc_sends, 1000U);
  EXPECT_EQ(after.inline_sends - before.inline_sends, after.sends - before.sends);
  EXPECT_LT(20 * (after.signalled_sends - before.signalled_sends), after.sends - before.sends);
}

TEST(Fake, IdleQpsGiveTheirTailsBack) {
  Rig rig(in_mode(Mode::rc), 12);
  for (int peer = 1; peer < 12; ++peer) rig.connect(rig[0], rig[peer]);
  rig.pass(30ms);
  for (int peer = 2; peer < 12; ++peer) rig.send(rig[0], rig[peer], 20, 8);
  rig.pass(30ms);
  const fake::Census before = fake::census();
  for (int i = 0; i < 500; ++i) rig.send(rig[i % 2], rig[1 - i % 2], 1, 8);
  EXPECT_LT(fake::census().signalled_sends - before.signalled_sends, 50U);
}

TEST(Fake, StripesOverAllQpsAndClosesTheWindow) {
  Options options;
  options.qps_per_peer = 4;
  Rig rig(options);
  EXPECT_TRUE(rig.transfer(rig[0], rig[1], 1 << 20));
  EXPECT_EQ(fake::census().reading_qps, 4);
  EXPECT_EQ(fake::census().bytes_read, 1U << 20);
  EXPECT_EQ(fake::census().remote_regions, 0);
}

TEST(Fake, OrdinaryMemlockHoldsEightBusyEndpoints) {
  for (const Mode mode : {Mode::ud, Mode::rc, Mode::automatic}) {
    build([](auto& design) { design.memlock = ordinary_memlock; });
    Rig rig(in_mode(mode), 8, ordinary_memlock);
    rig.all_to_all(40);
    rig.pass(20ms);
    EXPECT_GE(rig.transport().endpoint_cap().endpoints, 8);
    const QueueSizes sizes = size_queues(in_mode(mode), rig.transport().adapters()[0].limits);
    EXPECT_EQ(fake::census().pinned, 8 * pinned_bytes(sizes, 8));
    EXPECT_EQ(rig.transfer(rig[0], rig[1], 1 << 20), mode != Mode::ud);
    // Only a few pieces are pinned at a time.
    EXPECT_EQ(rig.transfer(rig[0], rig[1], 9 << 20), mode != Mode::ud);
    EXPECT_LE(fake::census().most_pinned, 8 * pinned_bytes(sizes, 8) + (1600 << 10));
  }
}

TEST(Fake, AnEndpointPinsAtMostHalfAMebibyteHoweverManyPeersItHas) {
  for (const Mode mode : {Mode::ud, Mode::rc, Mode::automatic}) {
    for (const auto& [devices, srqs, peers] : {std::tuple{1, 1, 64U}, {2, 1, 51U}, {1, 0, 16U}}) {
      fake::Design design;
      design.devices = devices;
      design.srqs = srqs;
      fake::build(design);
      Rig rig(in_mode(mode), 71, ordinary_memlock);
      for (int peer = 1; peer <= 70; ++peer) rig[0].try_send(rig[peer]);
      rig.until([&] { return rig[70].received_from(rig[0]) == 1; });
      rig.pass(10ms);
      EXPECT_EQ(rig[0].connected_qps(), mode == Mode::ud ? 0U : peers);
      const std::uint64_t with = fake::census().pinned;
      rig[0].port.reset();
      EXPECT_LE(with - fake::census().pinned, 512U << 10);
    }
  }
}

TEST(Fake, FailedOpenNamesDeviceCallAndLimitAndLeavesNothing) {
  for (const char* call :
       {"ibv_reg_mr", "ibv_create_cq", "ibv_create_srq", "ibv_create_qp", "ibv_modify_qp"}) {
    for (const int nth : {1, 2, 3}) {
      build([&](auto& design) {
        design.fail = call;
        design.nth = nth;
      });
      const std::string failure = failure_of({}, 3, ordinary_memlock);
      EXPECT_HOLDS(failure, std::string("fake0:1: ") + call + " failed");
      EXPECT_HOLDS(failure, "memlock limit (ulimit -l) is 8192 KiB");
    }
  }
  build([](auto& design) { design.max_cq = 2; });
  EXPECT_HOLDS(failure_of({}, 3), "max_cq is 2");
  build([](auto& design) { design.fail = "ibv_alloc_pd"; });
  EXPECT_HOLDS(failure_of({}), "ibv_alloc_pd failed");
  build([](auto& design) { design.memlock = 65536; });
  EXPECT_HOLDS(failure_of({}, 1, 65536), "memlock limit (ulimit -l) is 64 KiB");
}

TEST(Fake, PeerStaysOnUdWhenTheDeviceRefusesAQp) {
  for (const int max_qp : {3, 4, 5, 8}) {
    build([&](auto& design) { design.max_qp = max_qp; });
    Options options = in_mode(Mode::rc);
    options.qps_per_peer = 2;
    Rig rig(options, 3);
    rig.transfer(rig[0], rig[1], large_bytes);
    rig.all_to_all(60);
  }
  for (const char* call : {"ibv_modify_qp", "ibv_post_send"}) {
    fake::build({});
    Rig rig(in_mode(Mode::rc));
    fake::fail_from_now(call);
    EXPECT_FALSE(rig.transfer(rig[0], rig[1], large_bytes));
    // The first round makes the connections, and the second uses them.
    rig.all_to_all(100);
    rig.pass(10ms);
    rig.all_to_all(100);
    fake::fail_from_now("");
    rig.connect(rig[0], rig[1]);
    // The failed QPs are given back.
    rig.until([] { return fake::census().rc_qps == fake::census().running_rc_qps; });
  }
}

TEST(Fake, AFetchFailsCleanlyIfEitherSideCannotRegister) {
  // The two endpoints' own buffers come first, and then the pieces of both sides in turn.
  for (int nth = 3; nth < 9; ++nth) {
    build([&](auto& design) {
      design.fail = "ibv_reg_mr";
      design.nth = nth;
    });
    Rig rig(Options{});
    EXPECT_FALSE(rig.transfer(rig[0], rig[1], 4 << 20));
    EXPECT_EQ(fake::census().remote_regions, 0);
    fake::fail_from_now("");
    EXPECT_TRUE(rig.transfer(rig[0], rig[1], 4 << 20));
    EXPECT_EQ(rig[0].connected_qps_opened(), 1U);
  }
}

TEST(Fake, OversizedCqIsClampedWithOneWarning) {
  build([](auto& design) { design.max_cqe = 100; });
  Options options;
  testing::internal::CaptureStderr();
  Rig(options, 3).all_to_all(40);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  options.cq_size = 65536;
  testing::internal::CaptureStderr();
  Rig(options, 3).all_to_all(40);
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_HOLDS(said, "MPIX_VERBS_CQ_SIZE is 65536, but fake0:1 allows 100");
  EXPECT_EQ(std::ranges::count(said, '\n'), 1);
  EXPECT_EQ(fake::census().last_cq_size, 100);
  build([](auto& design) { design.max_cqe = 31; });
  EXPECT_HOLDS(failure_of({}), "the least that works is 32");
}

TEST(Fake, RoceTakesVersionTwoOverIpv4UnlessTold) {
  Options options;
  options.traffic_class = 96;
  Rig(options).all_to_all(2);
  EXPECT_EQ(fake::census().last_path.grh.sgid_index, 3);
  EXPECT_EQ(fake::census().last_path.grh.traffic_class, 96);
  options.gid_index = 1;
  Rig(options).all_to_all(2);
  EXPECT_EQ(fake::census().last_path.grh.sgid_index, 1);
  options.gid_index = 4;
  EXPECT_HOLDS(failure_of(options), "no GID at index 4 (MPIX_VERBS_GID_INDEX)");
}

TEST(Fake, InfinibandUsesLidServiceLevelAndPartition) {
  build([](auto& design) { design.devices = design.infiniband = 2; });
  Options options;
  options.service_level = 5;
  options.partition_key = 0x42;
  Rig(options).all_to_all(40);
  EXPECT_EQ(fake::census().last_path.is_global, 0);
  EXPECT_EQ(fake::census().last_path.sl, 5);
  EXPECT_EQ(fake::census().last_partition_index, 2);
  options.gid_index = 0;
  Rig(options).all_to_all(40);
  EXPECT_EQ(fake::census().last_path.is_global, 1);
  options.partition_key = 0x43;
  EXPECT_HOLDS(failure_of(options), "not in partition 0x43 (MPIX_VERBS_PKEY)");
}

TEST(Fake, AdaptersMustShareAFabric) {
  build([](auto& design) {
    design.devices = 2;
    design.infiniband = 1;
  });
  Rig chosen(Options{});
  EXPECT_EQ(chosen[0].report().device, "fake1:1");
  EXPECT_EQ(chosen[1].report().device, "fake1:1");
  EXPECT_NO_THROW(chosen.transport().check_reach(*chosen[0].card, *chosen[1].card));
  Options options;
  options.devices = {"fake0"};
  Rig other(options, 1);
  EXPECT_THROW(chosen.transport().check_reach(*chosen[0].card, *other[0].card), Failure);
  options.devices = {"fake0", "fake1:1"};
  EXPECT_HOLDS(failure_of(options), "share no fabric");
  options.devices = {"fake0", "fake1:2"};
  EXPECT_HOLDS(failure_of(options), "MPIX_VERBS_DEVICES names fake1:2");
}

TEST(Fake, SurvivesLossWhileConnectingTalkingAndClosing) {
  for (int seed = 1; seed <= 6; ++seed) {
    build([&](auto& design) {
      design.loss = 10;
      design.seed = seed;
    });
    Rig rig(in_mode(seed % 2 == 0 ? Mode::ud : Mode::rc), 3, ordinary_memlock);
    rig.all_to_all(100);
    EXPECT_GT(rig[0].report().retransmissions + rig[1].report().retransmissions, 0U);
    for (int i = 0; i < 3; ++i) rig.close(rig[i]);
    EXPECT_EQ(rig[0].losses + rig[1].losses + rig[2].losses, "");
  }
}

TEST(Fake, LostLastAcknowledgementIsNoTimeout) {
  Options options = in_mode(Mode::ud);
  options.timeout = 500ms;
  Rig rig(options);
  rig.send(rig[0], rig[1], 1);
  fake::set_loss(100);
  rig.pass(20ms);
  fake::set_loss(0);
  // The receiver's goodbye is all that the sender hears of it, and the answer is lost too.
  rig[1].port->drain();
  fake::set_loss(100);
  rig.close(rig[1]);
  rig.close(rig[0]);
  EXPECT_EQ(rig[0].losses + rig[1].losses, "");
}

TEST(Fake, APortThatClosesReportsWhatItDrops) {
  Options options = in_mode(Mode::ud);
  options.timeout = 50ms;
  Rig rig(options);
  rig.send(rig[0], rig[1], 1);
  rig.send(rig[1], rig[0], 1);
  rig[1].stopped = true;
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(rig[0].try_send(rig[1], 8));
  testing::internal::CaptureStderr();
  rig.close(rig[0]);
  EXPECT_HOLDS(testing::internal::GetCapturedStderr(), "process 0 drops 3 unacknowledged packets");
}

TEST(Fake, BrokenConnectionLosesNothing) {
  Rig rig(in_mode(Mode::rc), 6, ordinary_memlock);
  rig.all_to_all(20);
  // More than the SRQ holds, so that sends are waiting when the QPs fail.
  for (int round = 0; round < 20; ++round) {
    for (int i = 1; i < 6; ++i) {
      rig[i].try_send(rig[0], 8192);
      rig[i].port->poll(rig[i]);
    }
  }
  fake::break_rc_qps();
  const std::string said = warnings_of([&] {
    rig.all_to_all(50);
    for (int i = 1; i < 6; ++i) rig.connect(rig[i], rig[0]);
  });
  EXPECT_HOLDS(said, "goes on over UD, and connects again");
}

TEST(Fake, BrokenUdQpIsRepaired) {
  for (const Mode mode : {Mode::ud, Mode::rc}) {
    Rig rig(in_mode(mode), 3);
    for (int round = 0; round < 3; ++round) {
      while (rig[0].try_send(rig[1])) {
      }
      fake::break_ud_qps();
      rig.all_to_all(40);
    }
    for (int i = 0; i < 3; ++i) rig.close(rig[i]);
    EXPECT_EQ(rig[0].losses + rig[1].losses + rig[2].losses, "");
  }
}

TEST(Fake, BrokenCqOrUdQpBeyondRepairIsReportedAtOnce) {
  for (const auto breakage : {fake::break_ud_qps, fake::break_cqs}) {
    fake::fail_from_now("");
    Options options;
    options.timeout = 0ms;
    Rig rig(options);
    rig.all_to_all(2);
    fake::fail_from_now("ibv_modify_qp");
    breakage();
    rig.until([&] { return !rig[0].losses.empty(); });
    EXPECT_HOLDS(rig[0].losses, breakage == fake::break_cqs ? "the CQ failed" : "the UD QP failed");
    rig.close(rig[0]);
  }
}

TEST(Fake, ImpossiblePacketsAreDroppedAndCounted) {
  Rig rig(in_mode(Mode::ud));
  rig.send(rig[0], rig[1], 3);
  struct {
    Header header;
    std::array<char, 5000> payload{};
  } packet;
  packet.header.key = address_of(*rig[1].card).key;
  packet.header.from = rig[0].card->address;
  packet.header.length = 9000;
  const std::array<std::size_t, 4> lengths{0, 47, 48 + 128, sizeof packet};
  for (const std::size_t length : lengths) {
    fake::inject(address_of(*rig[1].card).home().queue_pair, &packet, length);
  }
  rig.send(rig[0], rig[1], 20);
  EXPECT_EQ(rig[1].report().dropped_packets, lengths.size());
}

}  // namespace
}  // namespace mpix::net::verbs
