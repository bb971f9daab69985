// What the transport must do on any device. Runs on the fake one, on Soft-RoCE, and on hardware.
#include <poll.h>
#include <sys/mman.h>

#include "tests/verbs/rig.hpp"
#include "tests/verbs/shortage.hpp"

namespace mpix::net::verbs {

void on_each_rig(int count, const std::function<void(Rig&)>& test) {
  for (const Mode mode : {Mode::ud, Mode::rc}) {
    SCOPED_TRACE(mode == Mode::ud ? "ud" : "rc");
    Rig rig(in_mode(mode), count);
    test(rig);
  }
}

namespace {

using namespace std::chrono_literals;

constexpr std::array all_modes{Mode::ud, Mode::rc, Mode::automatic};

TEST(Port, DeliversInOrderToPeersAndItself) {
  for (const Mode mode : all_modes) {
    for (const std::uint64_t memlock : {ordinary_memlock, unlimited_memlock}) {
      Rig rig(in_mode(mode), 3, memlock);
      rig.all_to_all(150);
      EXPECT_EQ(rig[0].report().queue_pairs, mode == Mode::ud ? 1U : 4U);
      EXPECT_EQ(rig[0].report().dropped_packets, 0U);
    }
  }
}

TEST(Port, WorksWithTheSmallestCq) {
  for (const Mode mode : {Mode::ud, Mode::rc}) {
    Options options = in_mode(mode);
    options.cq_size = Options::least_cq_size;
    Rig rig(options, 4, ordinary_memlock);
    rig.all_to_all(40);
    EXPECT_EQ(rig.transfer(rig[0], rig[1], 100'000), mode == Mode::rc);
  }
}

TEST(Port, LargeJobGivesRcToBusyPeersUpToTheLimit) {
  Options options;
  options.rc_limit = 2;
  Rig rig(options, 4, unlimited_memlock, 65);
  rig.all_to_all(10);
  EXPECT_EQ(rig[0].report().queue_pairs, 1U);
  for (int peer = 1; peer < 4; ++peer) rig.send(rig[0], rig[peer], 400, 8);
  EXPECT_EQ(rig[0].report().queue_pairs, 3U);
  // The busy third is refused, and stays on UD.
  rig.send(rig[3], rig[0], 400, 8);
  rig.until([&] { return rig[3].report().queue_pairs == 1; });
  EXPECT_EQ(rig[0].report().queue_pairs_opened, 3U);
}

TEST(Port, FirstLargeMessageGoesByRdma) {
  for (const Mode mode : all_modes) {
    Rig rig(in_mode(mode), 2, unlimited_memlock, 1000);
    EXPECT_EQ(rig.transfer(rig[0], rig[1], 300'001), mode != Mode::ud);
    EXPECT_EQ(rig.transfer(rig[0], rig[0], 70'000), mode != Mode::ud);
  }
}

TEST(Port, SplitsAndStripesLargeMessages) {
  for (const int qps : {1, 3}) {
    Options options;
    options.qps_per_peer = qps;
    Rig rig(options);
    EXPECT_TRUE(rig.transfer(rig[0], rig[1], qps == 1 ? (8 << 20) + 1 : 500'000));
    EXPECT_EQ(rig[1].report().queue_pairs, 1U + qps);
  }
}

TEST(Port, ReadsFromReadOnlyMemoryAndFromNewPagesAtAnOldAddress) {
  constexpr std::size_t bytes = 65536;
  Rig rig(Options{});
  void* place = nullptr;
  for (const std::byte fill : {std::byte{1}, std::byte{2}}) {
    place = mmap(place, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | (place != nullptr ? MAP_FIXED : 0), -1, 0);
    const std::span source(static_cast<std::byte*>(place), bytes);
    std::ranges::fill(source, fill);
    mprotect(place, bytes, PROT_READ);
    std::vector<std::byte> target(bytes);
    const RemoteKey rkey = rig[0].link(rig[1]).expose(source).value();
    ASSERT_TRUE(rig[1].link(rig[0]).fetch(rkey, target, nullptr));
    rig.until([&] { return rig[1].fetches.erase(nullptr) == 1; });
    rig[0].link(rig[1]).withdraw(rkey);
    EXPECT_TRUE(std::ranges::equal(source, target));
  }
  munmap(place, bytes);
}

TEST(Port, AWindowOpensOnlyItsBufferAndOnlyUntilWithdrawn) {
  for (const bool withdrawn : {false, true}) {
    Rig rig(Options{});
    const std::vector<std::byte> source(20'000, std::byte{7});
    std::vector<std::byte> target(withdrawn ? 10'000 : 10'001);
    const RemoteKey rkey = rig[0].link(rig[1]).expose(std::span(source).first(10'000)).value();
    if (withdrawn) rig[0].link(rig[1]).withdraw(rkey);
    ASSERT_TRUE(rig[1].link(rig[0]).fetch(rkey, target, nullptr));
    rig.until([&] { return !rig[1].fetches.empty(); });
    EXPECT_FALSE(rig[1].fetches[nullptr]);
    EXPECT_EQ(target.back(), std::byte{});
    // That broke the connection. Packets go on over UD, and the QPs are given back.
    rig.all_to_all(40);
    rig.until([&] { return rig[0].report().queue_pairs + rig[1].report().queue_pairs == 4; });
  }
}

TEST(Port, KeepsAPacketFromAPeerWhoseCardComesLate) {
  Rig rig(Options{});
  const net::Card card = *rig[0].card;
  rig[0].card.reset();
  ASSERT_TRUE(rig[0].try_send(rig[1]));
  rig.until([&] { return rig[1].report().dropped_packets > 0; });
  rig[0].card = remember_card(card);
  rig.send(rig[0], rig[1], 20);
}

TEST(Port, DropsAndCountsPacketsOfAnotherJob) {
  Rig rig(Options{}, 3);
  // An endpoint that once had the same QP number.
  net::Card stale = *rig[1].card;
  PortAddress address = address_of(stale);
  ++address.key;
  set_address(stale, address);
  rig[2].card = std::make_shared<net::Card>(stale);
  ASSERT_TRUE(rig[0].try_send(rig[2]));
  rig.until([&] { return rig[1].report().dropped_packets > 0; });
  EXPECT_TRUE(rig[1].received.empty());
}

Options impatient(Mode mode, std::chrono::milliseconds timeout) {
  Options options = in_mode(mode);
  options.timeout = timeout;
  return options;
}

TEST(Port, SilentPeerIsLostAfterTheTimeout) {
  for (const Mode mode : {Mode::ud, Mode::rc}) {
    Rig rig(impatient(mode, 700ms), 3);
    rig.send(rig[0], rig[1], 100, 8);
    rig[1].stopped = true;
    while (rig[0].try_send(rig[1])) {
    }
    rig.send(rig[0], rig[2], 50);
    rig.until([&] { return !rig[0].losses.empty(); });
    EXPECT_NE(rig[0].losses.find("0.7 s (MPIX_VERBS_TIMEOUT)"), std::string::npos);
    for (int i = 0; i < 100; ++i) ASSERT_TRUE(rig[0].try_send(rig[1]));
    rig.close(rig[0]);
  }
}

TEST(Port, PeerThatDeclinesOrLacksMemoryIsLostOnlyIfItAlsoFallsSilent) {
  for (const Mode mode : {Mode::ud, Mode::rc}) {
    Rig rig(impatient(mode, 600ms), 3);
    rig.send(rig[0], rig[1], 20, 8);
    rig.send(rig[0], rig[2], 20, 8);
    rig[1].declines = rig[2].declines = {rig[0].card->address};
    rig.fill(rig[0], rig[1], 8);
    // This one has no memory to keep what it declines.
    ASSERT_TRUE(rig[0].try_send(rig[2], 2000));
    {
      const Shortage shortage(1);
      rig.pass(1000ms);
      EXPECT_GT(shortage.failures(), 0);
    }
    EXPECT_EQ(rig[0].losses, "");
    rig[2].declines.clear();
    rig.send(rig[0], rig[2], 1);
    rig[1].stopped = true;
    rig.until([&] { return !rig[0].losses.empty(); });
  }
}

TEST(Port, DeclinedPacketsComeBeforeTheWordOfALoss) {
  Rig rig(impatient(Mode::ud, 50ms));
  rig[1].declines = {rig[0].card->address};
  ASSERT_TRUE(rig[0].try_send(rig[1], 8));
  rig[0].stopped = true;
  ASSERT_TRUE(rig[1].try_send(rig[0], 8));
  rig.pass(300ms);
  EXPECT_EQ(rig[1].losses, "");
  rig[1].declines.clear();
  rig.until([&] { return !rig[1].losses.empty(); });
  EXPECT_EQ(rig[1].received_from(rig[0]), 1);
}

TEST(Port, DrainDeliversAndThePeerGivesItsQpBack) {
  for (const Mode mode : all_modes) {
    Rig rig(impatient(mode, 300ms));
    rig.all_to_all(5);
    while (rig[0].try_send(rig[1])) {
    }
    rig.close(rig[0]);
    EXPECT_EQ(rig[1].received_from(rig[0]), rig[0].sent[rig[1].card->address]);
    // What is sent to an endpoint that has left is dropped, and is no fault.
    EXPECT_TRUE(rig[1].try_send(rig[0]));
    rig.until([&] { return rig[1].report().queue_pairs == (mode == Mode::ud ? 1U : 2U); });
    rig.pass(mode == Mode::automatic ? 400ms : 0ms);
    rig.close(rig[1]);
    EXPECT_EQ(rig[1].losses, "");
  }
}

TEST(Port, CanBeDestroyedInTheMiddleOfEverything) {
  const std::vector<std::byte> source(1 << 18);
  std::vector<std::byte> target(source.size());
  for (int steps = 0; steps < 6; ++steps) {
    Rig rig(Options{}, 2, ordinary_memlock);
    const RemoteKey rkey = rig[0].link(rig[1]).expose(source).value();
    ASSERT_TRUE(rig[1].link(rig[0]).fetch(rkey, target, nullptr));
    int left = steps;
    rig.until([&] {
      rig[0].try_send(rig[1]);
      return left-- == 0;
    });
  }
}

TEST(Port, RestingPortIsWokenByAnArrival) {
  for (const Mode mode : {Mode::ud, Mode::rc}) {
    Rig rig(in_mode(mode));
    rig.send(rig[0], rig[1], 100, 8);
    Node& sleeper = rig[1];
    rig.until([&] {
      rig.transport().serve();
      for (Node* node : {&rig[0], &sleeper}) {
        node->port->rest();
        node->port->poll(*node);
      }
      return !sleeper.port->needs_poll() && !rig[0].port->needs_poll();
    });
    sleeper.doorbell.arm();
    ASSERT_TRUE(rig[0].try_send(sleeper, 8));
    while (!sleeper.port->needs_poll()) {
      pollfd events{rig.transport().descriptor(), POLLIN, 0};
      ASSERT_EQ(poll(&events, 1, 30'000), 1);
      rig.transport().serve();
    }
    EXPECT_FALSE(sleeper.doorbell.armed());
    EXPECT_TRUE(sleeper.port->poll(sleeper));
    EXPECT_EQ(sleeper.received_from(rig[0]), 101);
  }
}

TEST(Port, EndpointsAreSpreadOverTheAllowedAdapters) {
  Rig rig(Options{}, 4, ordinary_memlock);
  const std::vector<AdapterReport> adapters = rig.transport().adapters();
  if (adapters.size() != 2) GTEST_SKIP() << "needs two equally near adapters";
  EXPECT_NE(rig[0].report().device, rig[1].report().device);
  EXPECT_EQ(rig[0].report().device, rig[2].report().device);
  Options options;
  options.devices = {adapters[1].name};
  Rig restricted(options, 2, ordinary_memlock);
  EXPECT_EQ(restricted[0].report().device, adapters[1].name);
  EXPECT_EQ(restricted[1].report().device, adapters[1].name);
}

}  // namespace
}  // namespace mpix::net::verbs
