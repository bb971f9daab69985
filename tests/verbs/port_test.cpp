// What the transport must do on any device. Runs on the fake one, on Soft-RoCE, and on hardware.
#include <poll.h>
#include <sys/mman.h>

#include <cstring>

#include "net/allocations.hpp"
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
      rig.all_to_all(20);
      EXPECT_EQ(rig[0].connected_qps(), mode == Mode::ud ? 0U : 3U);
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
    EXPECT_EQ(rig.transfer(rig[0], rig[1], large_bytes), mode == Mode::rc);
  }
}

TEST(Port, LargeJobGivesRcToBusyPeersUpToTheLimit) {
  Options options;
  options.rc_limit = 2;
  Rig rig(options, 4, unlimited_memlock, 65);
  rig.all_to_all(10);
  EXPECT_EQ(rig[0].connected_qps(), 0U);
  for (int peer = 1; peer < 4; ++peer) rig.send(rig[0], rig[peer], 400, 8);
  EXPECT_EQ(rig[0].connected_qps(), 2U);
}

TEST(Port, SlotsGoToThePeersThatAreBusyNow) {
  Options options;
  options.rc_limit = 2;
  Rig rig(options, 5);
  for (const int early : {1, 2}) rig.connect(rig[0], rig[early]);
  EXPECT_FALSE(rig.transfer(rig[0], rig[3], large_bytes));
  // One of them sends, and the other receives. Peer 1 is quiet, but not silent.
  rig.until([&] {
    rig.send(rig[0], rig[3], 100, 8);
    rig.send(rig[4], rig[0], 100, 8);
    rig.send(rig[1], rig[0], 1, 8);
    return rig[1].connected_qps() + rig[2].connected_qps() == 0;
  });
  rig.connect(rig[0], rig[3]);
  rig.connect(rig[4], rig[0]);
  // Peers that are equally busy leave each other's slots alone.
  const std::uint64_t opened = rig[0].connected_qps_opened();
  for (const auto end = std::chrono::steady_clock::now() + 500ms;
       std::chrono::steady_clock::now() < end;) {
    for (int peer = 1; peer < 5; ++peer) rig.send(rig[0], rig[peer], 20, 8);
  }
  EXPECT_EQ(rig[0].connected_qps_opened(), opened);
}

TEST(Port, FirstLargeMessageGoesByRdma) {
  for (const Mode mode : all_modes) {
    Rig rig(in_mode(mode), 2, unlimited_memlock, 1000);
    EXPECT_EQ(rig.transfer(rig[0], rig[1], 300'001), mode != Mode::ud);
    EXPECT_EQ(rig.transfer(rig[0], rig[0], large_bytes), mode != Mode::ud);
  }
}

TEST(Port, SplitsAndStripesLargeMessages) {
  for (const int qps : {1, 3}) {
    Options options;
    options.qps_per_peer = qps;
    Rig rig(options);
    EXPECT_TRUE(rig.transfer(rig[0], rig[1], qps == 1 ? (8 << 20) + 1 : 500'000));
    EXPECT_EQ(rig[1].connected_qps(), 0U + qps);
  }
}

TEST(Port, ReadsFromReadOnlyMemoryAndFromNewPagesAtAnOldAddress) {
  constexpr std::size_t bytes = large_bytes;
  Rig rig(Options{});
  void* place = nullptr;
  for (const std::byte fill : {std::byte{1}, std::byte{2}}) {
    place = mmap(place, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | (place != nullptr ? MAP_FIXED : 0), -1, 0);
    const std::span source(static_cast<std::byte*>(place), bytes);
    std::ranges::fill(source, fill);
    mprotect(place, bytes, PROT_READ);
    std::vector<std::byte> target(bytes);
    EXPECT_TRUE(rig.transfer(rig[0], rig[1], source, target));
  }
  munmap(place, bytes);
}

TEST(Port, ALastingBlockIsRegisteredOnce) {
  Rig rig(Options{});
  std::vector<std::byte> block(4 * large_bytes);
  note_allocation(block);
  const auto part = [&](int index) {
    return std::span(block).subspan(index * large_bytes, large_bytes);
  };
  for (int round = 0; round < 4; ++round) {
    std::ranges::copy(pattern(round, large_bytes), part(round).begin());
    EXPECT_TRUE(rig.transfer(rig[0], rig[1], part(round), part(3 - round)));
  }
  // On one adapter, the sender may have done it for both.
  EXPECT_LE(rig[1].report().registrations, 1U);
  forget_allocation(block.data());
}

TEST(Port, WritesReadsAndFlushesAWindow) {
  for (const std::uint64_t memlock : {ordinary_memlock, unlimited_memlock}) {
    Rig rig(Options{}, 2, memlock);
    std::vector<std::byte> memory(1'200'000);
    const auto window = rig[1].port->register_window(memory);
    ASSERT_NE(window, nullptr);
    Link& link = rig[0].link(rig[1]);
    Ends ends;
    EXPECT_EQ(link.flush(window->key(), ends), Started::done);
    EXPECT_EQ(link.write(window->key(), 0, pattern(0, 8), ends), Started::use_packets);
    rig.connect(rig[0], rig[1]);
    EXPECT_EQ(link.write({}, 0, pattern(0, 8), ends), Started::use_packets);
    for (const std::size_t bytes : {1, 8, 65, 1025, 8193, 100'000, 262'144, 262'145, 1'100'000}) {
      const std::uint64_t registrations = rig[0].report().registrations;
      const std::span<const std::byte> data = pattern(bytes, bytes);
      Ends flushed;
      ends = {};
      std::ranges::fill(memory, std::byte{});
      ASSERT_EQ(link.write(window->key(), 3, data, ends), Started::posted);
      ASSERT_EQ(link.flush(window->key(), flushed), Started::posted);
      rig.until([&] { return flushed.count() == 1; });
      ASSERT_EQ(ends.successes + flushed.successes, 2);
      EXPECT_EQ(std::memcmp(&memory[3], data.data(), bytes), 0);
      EXPECT_EQ(memory[2] | memory[3 + bytes], std::byte{});
      EXPECT_EQ(link.flush(window->key(), flushed), Started::done);

      std::vector<std::byte> back(bytes);
      ASSERT_EQ(link.read(window->key(), 3, back, ends), Started::posted);
      rig.until([&] { return ends.count() == 2; });
      EXPECT_EQ(std::memcmp(back.data(), data.data(), bytes), 0);
      EXPECT_EQ(rig[0].report().registrations > registrations, bytes > 262'144);
    }
    // More than there is room for.
    ends = {};
    int started = 0;
    const std::span<const std::byte> data = pattern(1, 1000);
    rig.until([&] {
      while (started < 1000 &&
             link.write(window->key(), started, data.subspan(started, 1), ends) == Started::posted)
        ++started;
      return ends.successes == 1000;
    });
    ASSERT_EQ(link.flush(window->key(), ends), Started::posted);
    rig.until([&] { return ends.successes == 1001; });
    EXPECT_EQ(std::memcmp(memory.data(), data.data(), data.size()), 0);
  }
}

TEST(Port, AWindowOpensOnlyItsBytesAndOnlyWhileItLives) {
  for (const bool closed : {false, true}) {
    Rig rig(Options{});
    std::vector<std::byte> memory(2000);
    auto window = rig[1].port->register_window(std::span(memory).first(1000));
    const WindowKey key = window->key();
    if (closed) window.reset();
    rig.connect(rig[0], rig[1]);
    Ends ends;
    ASSERT_EQ(rig[0].link(rig[1]).write(key, closed ? 0 : 999, pattern(1, 2), ends),
              Started::posted);
    rig.until([&] { return ends.count() == 1; });
    EXPECT_EQ(ends.failures, 1);
    EXPECT_EQ(std::ranges::count(memory, std::byte{}), 2000);
    // That broke the connection. Packets go on over UD, and then it is made again.
    rig.all_to_all(40);
    rig.connect(rig[0], rig[1]);
  }
}

TEST(Port, AFetchReachesOnlyItsBufferAndOnlyUntilWithdrawn) {
  for (const bool withdrawn : {false, true}) {
    Rig rig(Options{});
    const std::vector<std::byte> source(2 * large_bytes, std::byte{7});
    std::vector<std::byte> target(withdrawn ? large_bytes : large_bytes + 1);
    const RemoteKey rkey = rig[0].link(rig[1]).expose(std::span(source).first(large_bytes)).value();
    if (withdrawn) rig[0].link(rig[1]).withdraw(rkey);
    ASSERT_TRUE(rig[1].link(rig[0]).fetch(rkey, target, nullptr));
    rig.until([&] { return !rig[1].fetches.empty(); });
    EXPECT_FALSE(rig[1].fetches[nullptr]);
    EXPECT_EQ(target.back(), std::byte{});
    rig.all_to_all(40);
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
  rig.send(rig[0], rig[1], 1);
  rig[1].declines = {rig[0].card->address};
  ASSERT_TRUE(rig[0].try_send(rig[1], 8));
  rig[0].stopped = true;
  ASSERT_TRUE(rig[1].try_send(rig[0], 8));
  rig.pass(300ms);
  EXPECT_EQ(rig[1].losses, "");
  rig[1].declines.clear();
  rig.until([&] { return !rig[1].losses.empty(); });
  EXPECT_EQ(rig[1].received_from(rig[0]), 2);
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
    rig.until([&] { return rig[1].connected_qps() == (mode == Mode::ud ? 0U : 1U); });
    rig.pass(mode == Mode::automatic ? 400ms : 0ms);
    rig.close(rig[1]);
    EXPECT_EQ(rig[1].losses, "");
  }
}

TEST(Port, CanBeDestroyedInTheMiddleOfEverything) {
  const std::vector<std::byte> source(1 << 20);
  std::vector<std::byte> target(source.size());
  for (int steps = 0; steps < 24; ++steps) {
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
