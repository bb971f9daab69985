// Right by default and fast: on the fake device's imitations of real adapters and sites.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "net/allocations.hpp"
#include "net/verbs/discovery.hpp"
#include "tests/verbs/fake_rig.hpp"

namespace mpix::net::verbs {
namespace {

using namespace std::chrono_literals;

// In place of /sys/class.
struct Sysfs {
  Sysfs() { std::filesystem::create_directories(root); }
  ~Sysfs() { std::filesystem::remove_all(root); }
  void write(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
  }

  std::filesystem::path root = testing::TempDir() + "/sysfs" + std::to_string(getpid());
};

// The ports that are used, and then the others with their reasons.
std::string verdict(const Options& options = {}) {
  const Discovery found = discover_adapters(options, unlimited_memlock);
  std::string text = "uses";
  for (const auto& adapter : found.adapters) text += " " + adapter->name();
  for (const UnusedPort& port : found.unused) text += "; " + port.name + " " + port.reason;
  return text;
}

TEST(Adapters, EachProfileRunsWithConnectionsAndInlineData) {
  for (const char* profile : {"mlx5-ib", "mlx5-roce", "bnxt_re", "irdma"}) {
    for (const std::uint64_t memlock : {ordinary_memlock, unlimited_memlock}) {
      SCOPED_TRACE(profile);
      build_like(profile);
      Rig rig(Options{}, 3, memlock);
      rig.all_to_all(100);
      EXPECT_TRUE(rig.transfer(rig[0], rig[1], 2 << 20));
      const fake::Census before = fake::census();
      for (int bytes = 0; bytes < 200; ++bytes) rig.send(rig[0], rig[1], 1, bytes);
      EXPECT_GE(fake::census().rc_sends - before.rc_sends, 200U);
      EXPECT_GE(fake::census().inline_sends - before.inline_sends, 17U);
      EXPECT_EQ(before.locked_polls == 0, profile[0] == 'm');
      EXPECT_EQ(before.relaxed_registrations, before.registrations);
      rig.pass(10ms);
      const QueueSizes sizes = size_queues({}, rig.transport().adapters()[0].limits);
      EXPECT_LE(fake::census().pinned, 3 * pinned_bytes(sizes, 3));
      for (int i = 0; i < 3; ++i) rig.close(rig[i]);
    }
  }
}

TEST(Adapters, OmniPathIsUsedOnlyIfNamed) {
  build_like("hfi1");
  EXPECT_HOLDS(failure_of({}), "hfi1_0:1 is not used: on Omni-Path");
  Options options;
  options.devices = {"hfi1_0"};
  Rig(options).all_to_all(40);
}

TEST(Adapters, OnlyTheFastestPortsAreUsedUnlessNamed) {
  build([](auto& design) {
    design.devices = 3;
    design.lane_speed = 4;
  });
  EXPECT_HOLDS(verdict(),
               "uses fake1:1 fake2:1; fake0:1 at 40 Gb/s it is slower than fake1:1 at 200");
  Options options;
  options.devices = {"fake0", "fake1"};
  EXPECT_EQ(verdict(options), "uses fake0:1 fake1:1; fake2:1 it is not in MPIX_VERBS_DEVICES");
  fake::set_port(1, false);
  EXPECT_HOLDS(verdict(), "uses fake2:1; fake1:1 it is down");
}

TEST(Adapters, ASlowPortDoesNotDisplaceTheBasesNetwork) {
  build([](auto& design) { design.efa = 1; });
  EXPECT_HOLDS(failure_of({}), "slower than the node's EFA network at 400 Gb/s");
  const Sysfs sysfs;
  sysfs.write("cxi/cxi0", "");
  for (const int lane_speed : {32, 128}) {
    build([&](auto& design) {
      design.sysfs = sysfs.root;
      design.lane_speed = lane_speed;
    });
    EXPECT_HOLDS(failure_of({}),
                 lane_speed == 32 ? "slower than the node's Slingshot" : "no failure");
  }
}

TEST(Adapters, TakesTheFirstFullMembership) {
  build([](auto& design) { design.infiniband = design.limited_default_partition = 1; });
  Rig rig(Options{});
  EXPECT_EQ(fake::census().last_partition_index, 2);
  EXPECT_NO_THROW(rig.transport().check_reach(*rig[0].card, *rig[1].card));
}

TEST(Adapters, RoceTakesThePortsTrafficClassOrTheUsualOne) {
  const Sysfs sysfs;
  for (const auto& [contents, wanted] :
       {std::pair{"", 106}, {"Global tclass=160\n", 160}, {"Global tclass=x", 106}}) {
    sysfs.write("infiniband/fake0/tc/1/traffic_class", contents);
    build([&](auto& design) { design.sysfs = sysfs.root; });
    Rig(Options{}).all_to_all(2);
    EXPECT_EQ(fake::census().last_path.grh.traffic_class, wanted);
  }
}

TEST(Adapters, TheProbeFindsNetworksThatOnlyLookAlike) {
  for (const char* profile : {"mlx5-ib", "mlx5-roce"}) {
    for (const int islands : {0, 1}) {
      build([&](auto& design) {
        design.devices = 2;
        design.imitate(profile);
        design.islands = islands;
        design.loss = 20;
      });
      Rig rig(Options{}, 4);
      std::vector<net::Card> cards;
      for (int i = 0; i < 4; ++i) {
        cards.push_back(*rig[i].card);
        cards.back().transports.add(TransportId::verbs);
      }
      std::string missing = "no round yet";
      for (int round = 0; round < (islands != 0 ? 20 : 5000) && !missing.empty(); ++round) {
        missing.clear();
        for (int i = 0; i < 4; ++i) missing += rig[i].port->probe(cards, true);
        std::this_thread::sleep_for(1ms);
      }
      EXPECT_EQ(missing.starts_with("no packet reaches mlx5_"), islands != 0) << missing;
    }
  }
}

TEST(Speed, NothingThatCanBlockRunsUnderTheLock) {
  for (const char* profile : {"mlx5-ib", "mlx5-roce", "irdma"}) {
    for (const Mode mode : {Mode::rc, Mode::xrc}) {
      if (mode == Mode::xrc && profile[0] != 'm') continue;
      build_like(profile, 2);
      Rig rig(in_mode(mode), 3);
      std::vector<std::byte> block(2 * large_bytes);
      note_allocation(block);
      const bool roce = profile != std::string("mlx5-ib");
      fake::watch_system_calls([&, own = std::this_thread::get_id()](const std::string& call) {
        if (std::this_thread::get_id() != own) return;
        EXPECT_TRUE(Rig::works_unlocked) << call;
        // This one can take seconds, which not even an unlocked poll may.
        EXPECT_FALSE(roce && call == "ibv_create_ah");
      });
      warnings_of([&] {
        rig.all_to_all(40);
        EXPECT_TRUE(rig.transfer(rig[0], rig[1], 8 << 20));
        EXPECT_TRUE(rig.transfer(rig[0], rig[1], std::span(block).first(large_bytes),
                                 std::span(block).last(large_bytes)));
        fake::break_rc_qps();
        fake::break_ud_qps();
        rig.all_to_all(40);
        fake::set_port(0, false);
        rig.all_to_all(40);
        for (int i = 0; i < 3; ++i) rig.until([&] { return rig[i].port->drain(); });
      });
      fake::watch_system_calls(nullptr);
      forget_allocation(block.data());
    }
  }
}

TEST(Speed, AThreadThatRegistersIsNotRelievedByAHelper) {
  build_like("mlx5-ib", 1);
  Rig rig(in_mode(Mode::rc));
  rig.connect(rig[0], rig[1]);
  int registrations = 0;
  fake::watch_system_calls([&](const std::string& call) {
    if (!call.starts_with("ibv_reg_mr")) return;
    ++registrations;
    EXPECT_FALSE(rig[0].port->needs_poll() && rig[1].port->needs_poll());
  });
  EXPECT_TRUE(rig.transfer(rig[0], rig[1], 8 << 20));
  fake::watch_system_calls(nullptr);
  EXPECT_GT(registrations, 2);
}

TEST(Speed, ASlowAddressHoldsUpNoOtherPeer) {
  build_like("mlx5-roce", 2);
  Rig rig(in_mode(Mode::ud), 3);
  rig.send(rig[0], rig[2], 1);
  std::atomic<bool> answered{false};
  fake::watch_system_calls([&](const std::string&) { answered.wait(false); });
  EXPECT_TRUE(rig[0].try_send(rig[1]));
  rig.send(rig[0], rig[2], 200);
  EXPECT_EQ(rig[1].received_from(rig[0]), 0);
  answered = true;
  answered.notify_all();
  rig.send(rig[0], rig[1], 200);
  fake::watch_system_calls(nullptr);
}

TEST(Speed, APacketsFragmentsShareADoorbell) {
  build_like("mlx5-ib");
  Rig rig(in_mode(Mode::ud));
  rig.send(rig[0], rig[1], 1, 8);
  const fake::Census before = fake::census();
  ASSERT_TRUE(rig[0].try_send(rig[1], 8192));
  EXPECT_EQ(fake::census().sends - before.sends, 3U);
  EXPECT_EQ(fake::census().doorbells - before.doorbells, 1U);
}

TEST(Speed, ALastingBlockIsOpenOnlyThroughAWindowAndOnlyForATransfer) {
  build_like("mlx5-ib");
  Rig rig(Options{});
  std::vector<std::byte> block(4 << 20);
  std::ranges::copy(pattern(1, 2 << 20), block.begin());
  note_allocation(block);
  int most_open = 0;
  const auto transfer = [&] {
    return rig.transfer(rig[0], rig[1], std::span(block).first(2 << 20),
                        std::span(block).last(2 << 20),
                        [&] { most_open = std::max(most_open, fake::census().remote_regions); });
  };
  const std::uint64_t registrations = fake::census().registrations;
  EXPECT_TRUE(transfer());
  const fake::Census warm = fake::census();
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(transfer());
  EXPECT_EQ(fake::census().system_calls, warm.system_calls);
  EXPECT_EQ(fake::census().registrations, registrations + 1);
  EXPECT_EQ(most_open, 1);
  EXPECT_EQ(fake::census().remote_regions, 0);
  forget_allocation(block.data());
  EXPECT_EQ(warm.pinned - fake::census().pinned, (4U << 20) + 4096);
}

// In each round all senders send all that they may, and only then does the receiver empty its CQ.
fake::Census incast(Mode mode, std::uint64_t memlock, std::size_t bytes) {
  constexpr int senders = 64, packets = 30;
  build_like("mlx5-ib");
  Rig rig(in_mode(mode), senders + 1, memlock, senders);
  rig.until([&] {
    bool all = true;
    for (int i = 1; i <= senders; ++i) {
      while (rig[i].sent[rig[0].card->address] < packets && rig[i].try_send(rig[0], bytes)) {
      }
      all &= rig[0].received_from(rig[i]) == packets;
    }
    while (rig[0].port->poll(rig[0]) || rig[0].port->work_unlocked()) {
    }
    return all;
  });
  return fake::census();
}

TEST(Speed, AnIncastOf64SendersFindsItsBuffers) {
  for (const Mode mode : {Mode::ud, Mode::automatic, Mode::xrc}) {
    for (const std::size_t bytes : {8, 8192}) {
      SCOPED_TRACE(testing::Message()
                   << "mode " << static_cast<int>(mode) << ", " << bytes << " B");
      const fake::Census ample = incast(mode, unlimited_memlock, bytes);
      EXPECT_EQ(ample.overrun_datagrams + ample.rnr_waits, 0U);
      const fake::Census small = incast(mode, ordinary_memlock, bytes);
      // Here the first datagrams of all senders are more than the 32 receives.
      EXPECT_EQ(small.rnr_waits, 0U);
      RecordProperty(fmt::format("lost_{}_{}", static_cast<int>(mode), bytes),
                     fmt::format("{} of {}", small.overrun_datagrams, small.sends));
      EXPECT_LT(small.overrun_datagrams, small.sends / 20);
    }
  }
}

TEST(Xrc, AnEndpointHasOneSendingQpForAProcess) {
  build_like("mlx5-ib");
  Rig rig(in_mode(Mode::xrc), 6);
  rig.all_to_all(40);
  for (int peer = 0; peer < 6; ++peer) EXPECT_TRUE(rig.transfer(rig[peer], rig[0], 1 << 20));
  rig.pass(20ms);
  const fake::Census before = fake::census();
  EXPECT_EQ(before.xrc_sending_qps, 6);
  EXPECT_EQ(before.xrc_receiving_qps, 6);
  EXPECT_EQ(before.cqs, 6);
  EXPECT_EQ(before.rc_qps, 0);
  rig.all_to_all(40);
  EXPECT_GE(fake::census().rc_sends - before.rc_sends, 36U * 40);
  // The target outlives the endpoint that happened to make it.
  for (const int leaving : {0, 5}) rig.close(rig[leaving]);
  EXPECT_TRUE(rig.transfer(rig[1], rig[2], 1 << 20));
  fake::break_rc_qps();
  warnings_of([&] {
    for (int peer = 2; peer < 5; ++peer) rig.send(rig[1], rig[peer], 100);
    for (int peer = 2; peer < 5; ++peer) rig.connect(rig[peer], rig[1]);
  });
  for (int i = 1; i < 5; ++i) rig.close(rig[i]);
  EXPECT_EQ(fake::census().xrc_receiving_qps, 0);
}

TEST(Xrc, ADeviceWithoutItSaysSo) {
  build_like("bnxt_re");
  EXPECT_HOLDS(failure_of(in_mode(Mode::xrc)), "bnxt_re0:1 has no XRC");
}

}  // namespace
}  // namespace mpix::net::verbs
