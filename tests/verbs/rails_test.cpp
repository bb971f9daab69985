// Ports that go down and come back, on the fake device.
#include <random>

#include "tests/verbs/fake_rig.hpp"
#include "tests/verbs/shortage.hpp"

namespace mpix::net::verbs {
namespace {

using namespace std::chrono_literals;

void send_until_full(Rig& rig, int nodes) {
  for (int from = 0; from < nodes; ++from) {
    for (int to = 0; to < nodes; ++to) {
      for (int i = 0; i < 30 && rig[from].try_send(rig[to]); ++i) {
      }
    }
  }
}

// Nodes 0 and 2 are at home on one adapter, and 1 and 3 on the other.
TEST(Rails, TrafficMovesWhenEitherPortGoesDownAndComesHomeAgain) {
  for (const auto& [profile, mode, memlock] :
       {std::tuple{"mlx5-ib", Mode::automatic, unlimited_memlock},
        {"mlx5-roce", Mode::xrc, unlimited_memlock},
        {"irdma", Mode::rc, ordinary_memlock}}) {
    SCOPED_TRACE(profile);
    fake::Design design;
    design.devices = 2;
    design.imitate(profile);
    design.second_mtu = 1024;
    design.fails_qps_when_down = mode == Mode::rc ? 1 : 0;
    fake::build(design);
    Rig rig(in_mode(mode), 4, memlock);
    rig.all_to_all(40);
    for (const int port : {0, 1}) {
      const std::string home = rig[port].report().device;
      const std::string said = warnings_of([&] {
        send_until_full(rig, 4);
        fake::set_port(home.ends_with("0:1") ? 0 : 1, false);
        send_until_full(rig, 4);
        rig.all_to_all(60);
      });
      EXPECT_HOLDS(said, "moves its traffic from " + home);
      EXPECT_EQ(std::ranges::count(said, '\n'), 1) << said;
      EXPECT_NE(rig[port].report().device, home);
      if (mode == Mode::automatic) rig.connect(rig[port], rig[port + 2]);
      fake::set_port(home.ends_with("0:1") ? 0 : 1, true);
      EXPECT_EQ(warnings_of([&] {
                  rig.until([&] {
                    send_until_full(rig, 2);
                    return rig[port].report().device == home &&
                           rig[port + 2].report().device == home;
                  });
                  rig.connect(rig[0], rig[1]);
                }),
                "");
    }
    for (int i = 0; i < 4; ++i) {
      EXPECT_EQ(rig[i].report().failovers, 1U);
      rig.close(rig[i]);
      EXPECT_EQ(rig[i].losses, "");
    }
  }
}

TEST(Rails, APeerThatHasMovedIsFoundByAStrangerAndByOneThatMissedTheWord) {
  build_like("mlx5-roce", 2);
  Rig rig(Options{}, 4);
  rig.send(rig[1], rig[0], 20);
  rig.pass(20ms);
  warnings_of([&] {
    fake::set_loss(100);
    fake::set_port(rig[0].report().device.ends_with("0:1") ? 0 : 1, false);
    rig.until([&] { return rig[0].report().failovers == 1; });
    rig.pass(20ms);
    fake::set_loss(0);
    for (const int sender : {1, 2, 3}) rig.send(rig[sender], rig[0], 50);
  });
}

TEST(Rails, AFetchInFlightEndsAndLeavesNothingOpen) {
  for (int polls = 0; polls < 10; polls += 3) {
    build_like("mlx5-ib", 2);
    Rig rig(Options{});
    rig.connect(rig[0], rig[1]);
    int left = polls;
    warnings_of([&] {
      EXPECT_FALSE(rig.transfer(rig[0], rig[1], 16 << 20, [&] {
        if (left-- == 0) fake::set_port(polls % 2, false);
      }));
      EXPECT_EQ(fake::census().remote_regions, 0);
      rig.connect(rig[0], rig[1]);
    });
  }
}

TEST(Rails, AWriteIsReportedAsFailedOnlyWhenItCanNoLongerLand) {
  build_like("mlx5-ib", 2);
  Rig rig(Options{});
  std::vector<std::byte> memory(8);
  const auto window = rig[1].port->register_window(memory);
  const int target_port = rig[1].report().device.ends_with("0:1") ? 0 : 1;
  rig.connect(rig[0], rig[1]);
  Link& link = rig[0].link(rig[1]);
  Ends ends;
  warnings_of([&] {
    rig[1].stopped = true;
    fake::set_port(target_port, false);
    ASSERT_EQ(link.write(window->key(), 0, pattern(1, 8), ends), Started::posted);
    ASSERT_EQ(link.flush(window->key(), ends), Started::posted);
    fake::exhaust_retries();
    rig.pass(50ms);
    EXPECT_EQ(ends.count(), 0);
    rig[1].stopped = false;
    rig.until([&] { return ends.count() == 2; });
    EXPECT_EQ(ends.failures, 2);
    EXPECT_EQ(fake::census().running_rc_qps, 0);

    // The window is not registered on the standby's adapter.
    rig.connect(rig[0], rig[1]);
    EXPECT_EQ(link.write(window->key(), 0, pattern(1, 8), ends), Started::use_packets);
    EXPECT_EQ(link.flush(window->key(), ends), Started::use_packets);
    fake::set_port(target_port, true);
    rig.until([&] {
      rig[0].try_send(rig[1]);
      return link.write(window->key(), 0, pattern(2, 8), ends) == Started::posted;
    });
    rig.until([&] { return ends.successes == 1; });
    EXPECT_TRUE(std::ranges::equal(memory, pattern(2, 8)));
  });
}

TEST(Rails, RcConnectsAgainAfterAFlapOfALoneAdapter) {
  for (const int fails_qps : {0, 1}) {
    build([&](auto& design) { design.fails_qps_when_down = fails_qps; });
    Rig rig(Options{});
    rig.connect(rig[0], rig[1]);
    const std::string said = warnings_of([&] {
      fake::set_port(0, false);
      send_until_full(rig, 2);
      fake::exhaust_retries();
      rig.pass(100ms);
      fake::set_port(0, true);
      rig.all_to_all(50);
      rig.connect(rig[0], rig[1]);
    });
    EXPECT_HOLDS(said, "has lost a connection on fake0:1");
    EXPECT_EQ(std::ranges::count(said, '\n'), 1);
    EXPECT_EQ(rig[0].losses + rig[1].losses, "");
  }
}

TEST(Rails, RandomFaultsLoseAndRepeatNothing) {
  const char* const wanted = std::getenv("RAIL_SEEDS");
  for (int seed = 1; seed <= (wanted != nullptr ? std::atoi(wanted) : 3); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    build([&](auto& design) {
      design.devices = 2;
      design.imitate(seed % 3 == 0 ? "irdma" : seed % 2 == 0 ? "mlx5-ib" : "mlx5-roce");
      design.loss = 2;
      design.seed = seed;
      design.fails_qps_when_down = seed / 2 % 2;
    });
    Rig rig(in_mode(seed % 3 == 1 ? Mode::xrc : Mode::rc), 3,
            seed % 5 == 2 ? ordinary_memlock : unlimited_memlock);
    const auto disturb = [&] {
      const int port = static_cast<int>(random() % 2);
      switch (random() % 6) {
        case 0: return fake::break_rc_qps();
        case 1: return fake::break_ud_qps();
        case 2: return fake::exhaust_retries();
        default: fake::set_port(port, true); fake::set_port(1 - port, random() % 2 == 0);
      }
    };
    warnings_of([&] {
      const Shortage shortage(50, seed);
      for (int round = 0; round < 8; ++round) {
        send_until_full(rig, 3);
        int polls = static_cast<int>(random() % 20);
        rig.transfer(rig[round % 3], rig[static_cast<int>(random() % 3)], 1 << 20, [&] {
          if (polls-- == 0) disturb();
        });
        if (polls >= 0) disturb();
        rig.all_to_all(10);
      }
      for (int i = 0; i < 3; ++i) rig.close(rig[i]);
    });
    EXPECT_EQ(rig[0].losses + rig[1].losses + rig[2].losses, "");
  }
}

}  // namespace
}  // namespace mpix::net::verbs
