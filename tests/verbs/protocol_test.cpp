// The parts that need no device: the decoder, the reliability protocol and the resource policy.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "net/verbs/channel.hpp"
#include "net/verbs/resources.hpp"

namespace mpix::net::verbs {
namespace {

using Bytes = std::vector<std::byte>;

Bytes encode(const Header& header, std::span<const std::byte> payload) {
  Bytes bytes(bytes_of(header).begin(), bytes_of(header).end());
  bytes.insert(bytes.end(), payload.begin(), payload.end());
  return bytes;
}

bool decodes(int length, int offset, std::size_t size, int flags = 0, std::uint32_t key = 0) {
  Header header;
  header.length = length;
  header.offset = offset;
  header.flags = flags;
  Fragment fragment;
  return decode(encode(header, Bytes(size)), key, fragment);
}

TEST(Decoder, TakesOnlyPossibleLengths) {
  EXPECT_TRUE(decodes(0, 0, 0));
  EXPECT_TRUE(decodes(8192, 8064, 128));
  EXPECT_TRUE(decodes(300, 256, 44));
  EXPECT_TRUE(decodes(0, 0, sizeof(Status), Header::is_status));
  EXPECT_FALSE(decodes(0, 0, 0, 0, 1));
  EXPECT_FALSE(decodes(0, 0, 0, Header::all_flags + 1));
  EXPECT_FALSE(decodes(8193, 0, 128));
  EXPECT_FALSE(decodes(300, 256, 128));
  EXPECT_FALSE(decodes(300, 1, 299));
  EXPECT_FALSE(decodes(300, 0, 100));
  EXPECT_FALSE(decodes(8192, 8192, 0));
  EXPECT_FALSE(decodes(0, 0, 8, Header::is_status));
}

struct Weather {
  int percent = 0;            // of datagrams lost, and doubled, and delayed
  std::size_t receives = 64;  // datagrams beyond these are dropped
  std::size_t mtu = 1024;
  int refusals = 0;         // percent of sends that find no slot
  int declines = 0;         // percent of packets that are kept for a while
  std::size_t senders = 1;  // that are thought to share the receives
};

// One end of a simulated network, whose time is counted in steps of a millisecond.
struct Side final : Channel::Ends {
  Side(const Weather& conditions, std::mt19937& dice)
      : weather(conditions),
        random(dice),
        channel(*this, pool, lender, Capacity::of(weather.mtu, weather.receives, weather.senders)) {
  }

  bool chance(int percent) { return static_cast<int>(random() % 100) < percent; }

  bool transmit(Route route, const Header& header, std::span<const std::byte> payload) override {
    if (chance(weather.refusals)) return false;
    if (route == Route::connection) {
      peer->connection.emplace(now + 3, encode(header, payload));
      return true;
    }
    EXPECT_LE(sizeof header + payload.size(), weather.mtu);
    for (int copies = chance(weather.percent) ? 2 : 1; copies > 0; --copies) {
      if (chance(weather.percent) || peer->datagrams.size() >= weather.receives) continue;
      peer->datagrams.emplace(now + (chance(weather.percent) ? random() % 30 : 0),
                              encode(header, payload));
    }
    return true;
  }

  static Bytes contents(std::uint64_t number) {
    Bytes bytes(number % 3 == 0 ? number * 2654435761U % (max_packet_bytes + 1) : number % 40);
    for (std::size_t i = 0; i < bytes.size(); i += 61)
      bytes[i] = static_cast<std::byte>(number + i);
    return bytes;
  }

  void accept(const Envelope& envelope, std::span<const std::byte> payload) override {
    if (channel.oldest_kept() != nullptr || chance(weather.declines)) {
      channel.keep(envelope, payload);
      ASSERT_LE(envelope.first - received, Channel::max_window);
    } else {
      take(envelope, payload);
    }
  }

  void take(const Envelope& envelope, std::span<const std::byte> payload) {
    ASSERT_EQ(envelope.first, received);
    const Bytes wanted = contents(received++);
    ASSERT_EQ(payload.size(), wanted.size());
    ASSERT_TRUE(wanted.empty() || std::memcmp(payload.data(), wanted.data(), wanted.size()) == 0);
  }

  void step(std::uint64_t total) {
    ++now;
    for (auto* queue : {&datagrams, &connection}) {
      for (; !queue->empty() && queue->begin()->first <= now; queue->erase(queue->begin())) {
        Fragment fragment;
        ASSERT_TRUE(decode(queue->begin()->second, 0, fragment));
        ASSERT_TRUE(channel.receive(fragment, *this));
      }
    }
    while (channel.oldest_kept() != nullptr && chance(50)) {
      PacketBuffer& packet = *channel.oldest_kept();
      take(packet.envelope, {packet.payload(), packet.length});
      channel.release_oldest_kept();
    }
    channel.tick(Time(now));
    channel.flush();
    for (; sent < total && channel.has_room(); ++sent) {
      const Bytes bytes = contents(sent);
      std::ranges::copy(bytes, channel.reserve(bytes.size()));
      channel.commit({sent, 0, 0}, *this);
    }
    if (sent < total) channel.await_room();
  }

  const Weather& weather;
  std::mt19937& random;
  PacketPool pool;
  Lender lender{16};
  Channel channel;
  Side* peer = nullptr;
  std::multimap<std::uint64_t, Bytes> datagrams;
  std::multimap<std::uint64_t, Bytes> connection;
  std::uint64_t now = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

struct Pair {
  Pair(const Weather& conditions, unsigned seed) : weather(conditions), random(seed) {
    left.peer = &right;
    right.peer = &left;
  }

  // Until all of both sides' packets have arrived and been acknowledged.
  void exchange(std::uint64_t from_left, std::uint64_t from_right, bool switch_routes = false) {
    while (right.received < from_left || left.received < from_right || !left.channel.quiet() ||
           !right.channel.quiet()) {
      ASSERT_LT(left.now, 200'000U);
      ASSERT_FALSE(testing::Test::HasFailure());
      left.step(from_left);
      right.step(from_right);
      if (switch_routes && left.chance(10)) left.channel.use_connection(Capacity::of(8256, 128));
      if (switch_routes && left.chance(10)) {
        right.connection.clear();
        left.channel.use_datagrams();
      }
      if (switch_routes && left.chance(2)) {
        right.connection.clear();
        right.datagrams.clear();
        left.channel.reroute(Capacity::of(weather.mtu >> random() % 3, weather.receives));
      }
    }
  }

  Weather weather;
  std::mt19937 random;
  Side left{weather, random};
  Side right{weather, random};
};

// Both counters wrap around within this many packets.
constexpr std::uint64_t past_the_wrap = 400;
static_assert(Channel::first_number + past_the_wrap / 2 > UINT32_MAX);

TEST(Protocol, SurvivesLossDuplicationReorderingAndWrapAround) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Pair pair({.percent = 10, .mtu = 256U << seed % 5, .refusals = seed % 2 == 0 ? 0 : 10}, seed);
    pair.exchange(past_the_wrap, seed % 3 * past_the_wrap);
    EXPECT_GT(pair.left.channel.retransmissions(), 0U);
  }
}

TEST(Protocol, KeepsOrderAcrossSwitchesOfRoute) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Pair({.percent = 10, .refusals = 5}, seed).exchange(past_the_wrap, 50, true);
  }
}

TEST(Protocol, KeepsAtMostAWindowOfDeclinedPacketsAndResumesDespiteLoss) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Pair({.percent = 10, .declines = 5}, seed)
        .exchange(past_the_wrap, seed % 2 * 100, seed % 3 == 0);
  }
}

TEST(Protocol, BorrowsBeyondItsShareAndGivesTheLoanBack) {
  for (const int percent : {0, 10}) {
    Pair pair({.percent = percent, .senders = 64}, 1);
    for (int i = 0; i < 5; ++i) pair.left.step(past_the_wrap);
    EXPECT_LE(pair.left.sent, 2U);
    while (pair.right.lender.lent == 0) {
      ASSERT_LT(pair.left.now, 1000U);
      pair.right.step(0);
      pair.left.step(past_the_wrap);
    }
    EXPECT_EQ(pair.right.lender.lent, 16U);
    pair.exchange(past_the_wrap, 0);
    EXPECT_EQ(pair.right.lender.lent + pair.right.lender.borrowers, 0U);
  }
}

TEST(Protocol, GetsAPacketThroughAQueueThatIsShorterThanIt) {
  Pair({.receives = 4, .mtu = 256}, 1).exchange(50, 50);
}

TEST(Protocol, SendsNothingTwiceToAPeerThatIsOnlySlow) {
  Pair pair({}, 1);
  for (int i = 0; i < 3000; ++i) pair.left.step(past_the_wrap);
  EXPECT_LE(pair.left.sent, Channel::max_window);
  EXPECT_GT(pair.left.channel.waited(), Time(2700));
  pair.right.now = pair.left.now;
  pair.exchange(past_the_wrap, past_the_wrap);
  EXPECT_EQ(pair.left.channel.retransmissions(), 0U);
  EXPECT_EQ(pair.left.channel.waited(), Time{});
}

TEST(Protocol, TimeThatTheProcessStoodStillIsNoWait) {
  Pair pair({}, 1);
  for (int i = 0; i < 3; ++i) pair.left.step(1);
  pair.left.now += 3'600'000;
  pair.left.step(1);
  EXPECT_LT(pair.left.channel.waited(), Time(1000));
}

TEST(Protocol, RefusesWhatContradictsIt) {
  Pair pair({}, 1);
  const Bytes granule(granule_bytes);
  Fragment fragment{{}, granule};
  fragment.header.length = 256;
  fragment.header.sequence = fragment.header.acknowledged = Channel::first_number;
  EXPECT_TRUE(pair.left.channel.receive(fragment, pair.left));
  fragment.header.length = 8192;
  EXPECT_FALSE(pair.left.channel.receive(fragment, pair.left));
  fragment.header.sequence += Channel::max_window;
  EXPECT_FALSE(pair.left.channel.receive(fragment, pair.left));
  fragment.header.sequence -= 1;
  fragment.header.acknowledged += 1;
  EXPECT_FALSE(pair.left.channel.receive(fragment, pair.left));
}

constexpr std::uint64_t ordinary = 8 << 20;

TEST(Resources, QueuesAlwaysFitTheCqAndTheBudget) {
  for (const Mode mode : {Mode::ud, Mode::rc, Mode::automatic}) {
    for (const std::uint64_t memlock : {ordinary, unlimited_memlock}) {
      for (int size = Options::least_cq_size; size < 700; ++size) {
        Options options;
        options.mode = mode;
        options.qps_per_peer = 1 + size % 8;
        for (const int max_srq : {0, no_limit}) {
          const Limits limits{.max_srq = max_srq,
                              .max_cqe = size,
                              .mtu = 256 << size % 5,
                              .memlock = memlock,
                              .adapters = 1 + size % 3};
          const QueueSizes sizes = size_queues(options, limits);
          for (const QueueSizes& rail : {sizes, size_standby(options, limits)}) {
            ASSERT_LE(rail.cq_entries, size);
            ASSERT_LE(rail.entries_needed(), rail.cq_entries);
            ASSERT_GE(std::min(rail.send_slots, rail.datagram_receives), 8);
          }
          ASSERT_TRUE(mode == Mode::ud || sizes.rc_peers > 0);
          ASSERT_TRUE(mode == Mode::ud || size < 160 || max_srq == 0 ||
                      sizes.shared_receives >= 128);
          ASSERT_TRUE(memlock != ordinary ||
                      pinned_bytes(sizes, 1'000'000) + standby_bytes(options, limits) <= 512 << 10);
        }
      }
    }
  }
}

TEST(Resources, CountsQueuePairsByMode) {
  Options options;
  EXPECT_EQ(queue_pairs(size_queues(options, {}), 6336), 65);
  EXPECT_EQ(queue_pairs(size_queues(options, {.memlock = ordinary}), 6336), 65);
  options.mode = Mode::rc;
  options.qps_per_peer = 2;
  EXPECT_EQ(queue_pairs(size_queues(options, {}), 6336), 1 + 2 * 6336);
  options.mode = Mode::ud;
  EXPECT_EQ(queue_pairs(size_queues(options, {}), 6336), 1);
}

TEST(Resources, CapsEndpointsAndSaysWhy) {
  EXPECT_EQ(cap_endpoints({}, {}, 4).endpoints, no_limit);
  const EndpointCap by_cqs = cap_endpoints({}, {.max_qp = 100, .max_cq = 40}, 4);
  EXPECT_EQ(by_cqs.endpoints, 10);
  EXPECT_EQ(by_cqs.reason, "the device's max_cq of 40, shared by 4 processes");
  EXPECT_EQ(cap_endpoints({}, {.max_qp = 20, .max_cq = 40}, 4).endpoints, 5);
  const EndpointCap by_memlock = cap_endpoints({}, {.memlock = ordinary}, 4);
  EXPECT_EQ(by_memlock.endpoints, 12);
  EXPECT_NE(by_memlock.reason.find("memlock"), std::string::npos);
}

}  // namespace
}  // namespace mpix::net::verbs
