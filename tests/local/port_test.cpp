// Local ports: order while rings are lent and recalled, closed peers, and wake-ups.
#include <deque>
#include <random>
#include <thread>

#include "net/local/local_port.hpp"
#include "tests/local/packets.hpp"

namespace mpix::net::local {
namespace {

struct Station {
  Station(LocalTransport& transport, Address address) : port(transport.open_local(address)) {
    Card card;
    card.address = address;
    port->describe(card);
    contact = remember_card(card);
  }

  LocalLink& link(const Station& to) const { return port->link(to.contact); }
  bool poll() { return port->poll(checker); }

  // False if there is no room.
  bool send(const Station& to, std::size_t bytes = 8) {
    std::byte* payload = link(to).reserve(bytes);
    if (payload == nullptr) return false;
    if (bytes >= Block::least_payload) payloads.push_back(payload);
    const std::uint64_t number = sent[to.contact->address]++;
    fill_packet(payload, bytes, contact->address, number);
    link(to).commit({number, bytes, 1});
    return true;
  }
  void fill(const Station& to) {
    while (send(to)) {
    }
  }

  std::unique_ptr<LocalPort> port;
  Contact contact;
  Checker checker;
  std::map<Address, std::uint64_t> sent;
  std::vector<const std::byte*> payloads;
};

class LocalPorts : public testing::TestWithParam<threads::Reach> {
 protected:
  Station& add() { return stations.emplace_back(transport, Address{stations.size() + 1}); }

  // Sends to the hub until it has lent a ring. False if it never does.
  bool earn_ring(Station& sender) {
    for (int i = 0; i < 5000 && !sender.link(hub).has_ring(); ++i) {
      EXPECT_TRUE(sender.send(hub));
      hub.poll();
      for (Station& station : stations) {
        if (station.port) station.poll();
      }
    }
    hub.poll();
    return sender.link(hub).has_ring();
  }

  // A new station, which has a ring to the hub and has lent it one.
  Station& add_partner() {
    Station& partner = add();
    EXPECT_TRUE(earn_ring(partner));
    for (int i = 0; i < 100 && !hub.link(partner).has_ring(); ++i) {
      EXPECT_TRUE(hub.send(partner));
      partner.poll();
      hub.poll();
    }
    partner.poll();
    return partner;
  }

  // Returns where the payloads lay.
  static std::vector<const std::byte*> pass(Station& from, Station& to, int packets) {
    from.payloads.clear();
    for (int i = 0; i < packets; ++i) {
      EXPECT_TRUE(from.send(to, Ring::max_payload - i));
      to.poll();
    }
    return from.payloads;
  }

  void expect_all_delivered() {
    while (hub.poll()) {
    }
    for (Station& station : stations) {
      EXPECT_EQ(hub.checker.received[station.contact->address], station.sent[hub.contact->address]);
    }
  }

  LocalTransport transport{GetParam()};
  std::deque<Station> stations;
  Station& hub = add();
};
INSTANTIATE_TEST_SUITE_P(, LocalPorts,
                         testing::Values(threads::Reach::process, threads::Reach::node),
                         [](const auto& info) { return info.index == 0 ? "thread" : "shm"; });

TEST_P(LocalPorts, ADeclinedPacketHoldsUpItsRingAlone) {
  Station& held = add();
  Station& other = add();
  ASSERT_TRUE(earn_ring(held));
  hub.checker.declines = [&](Address from) { return from == held.contact->address; };
  held.fill(hub);
  EXPECT_FALSE(hub.poll());
  EXPECT_TRUE(hub.port->needs_poll());
  EXPECT_FALSE(held.send(hub));
  EXPECT_TRUE(other.send(hub));
  EXPECT_TRUE(hub.poll());
  hub.checker.declines = nullptr;
  expect_all_delivered();
}

TEST_P(LocalPorts, OrderHoldsWhilePacketsAreDeclinedAndRingsChangeHands) {
  std::mt19937 random;
  hub.checker.declines = [&](Address) { return random() % 4 == 0; };
  for (int i = 0; i < 2 * Mailbox::ring_count; ++i) add();
  for (int step = 0; step < 60000; ++step) {
    // The busy senders change now and then, so rings are recalled with packets in them.
    const auto busy = step / 6000 * 7 + random() % (Mailbox::ring_count + 4);
    Station& sender = stations[1 + busy % (stations.size() - 1)];
    sender.send(hub);
    stations[random() % stations.size()].poll();
    if (step % 2 == 0) hub.poll();
  }
  hub.checker.declines = nullptr;
  expect_all_delivered();
}

TEST_P(LocalPorts, IdlePeersGiveWayToABusyOne) {
  for (int i = 0; i < 2 * Mailbox::ring_count + 1; ++i) EXPECT_TRUE(earn_ring(add())) << i;
  EXPECT_FALSE(stations[1].link(hub).has_ring());
  expect_all_delivered();
}

TEST_P(LocalPorts, PeersThatSendMuchGetLargerAreasFromIdleOnes) {
  for (int i = 0; i < 2 * Mailbox::area_count + 1; ++i) {
    Station& sender = add();
    for (int sent = 0; sent < 1000 && sender.link(hub).capacity() == Ring::data_bytes; ++sent) {
      ASSERT_TRUE(sender.send(hub, Ring::max_payload - sent));
      for (Station& station : stations) station.poll();
    }
    ASSERT_GT(sender.link(hub).capacity(), Ring::data_bytes) << i;
    for (int lap = 0; lap < 3; ++lap) {
      std::size_t held = 0;
      while (sender.send(hub, 9001)) held += 9001;
      EXPECT_GT(held, sender.link(hub).capacity() * 9 / 10);
      expect_all_delivered();
    }
  }
}

TEST_P(LocalPorts, AnAnswerUsesTheBlocksThatCameInTheirOrder) {
  Station& partner = add_partner();
  pass(partner, hub, 9);
  pass(hub, partner, 9);
  const auto question = pass(partner, hub, 5);
  EXPECT_EQ(pass(hub, partner, 5), question);
  EXPECT_EQ(pass(partner, hub, 5), question);
  for (int i = 1; i < 5; ++i) EXPECT_EQ(question[i], question[i - 1] + sizeof(Block));
  expect_all_delivered();
}

TEST_P(LocalPorts, ShuffledBlocksFallIntoOrder) {
  Station& partner = add_partner();
  pass(partner, hub, 32);
  std::mt19937 random;
  for (int round = 0; round < 200; ++round) {
    pass(hub, partner, static_cast<int>(1 + random() % 9));
    pass(partner, hub, static_cast<int>(1 + random() % 9));
  }
  for (int round = 0; round < 8; ++round) {
    pass(hub, partner, 8);
    pass(partner, hub, 8);
  }
  const auto places = pass(hub, partner, 8);
  int gaps = 0;
  for (int i = 1; i < 8; ++i) gaps += places[i] != places[i - 1] + sizeof(Block) ? 1 : 0;
  EXPECT_LE(gaps, 2);
}

TEST_P(LocalPorts, TrafficInOneDirectionTakesNoBlocks) {
  Station& partner = add_partner();
  pass(partner, hub, 20);
  EXPECT_FALSE(partner.link(hub).has_block());
  EXPECT_TRUE(hub.link(partner).has_block());
}

TEST_P(LocalPorts, BlocksOutliveTheirMailboxUntilTheyAreRead) {
  Station& partner = add_partner();
  pass(hub, partner, 8);
  // That is more than the ring holds.
  for (int i = 0; i < 8; ++i) EXPECT_TRUE(partner.send(hub, Ring::max_payload));
  partner.port.reset();
  expect_all_delivered();
}

TEST_P(LocalPorts, BlocksComeBackFromPeersThatHaveGone) {
  for (int round = 0; round < 8; ++round) {
    Station& partner = add_partner();
    pass(partner, hub, 24);
    for (int i = 0; i < 24; ++i) ASSERT_TRUE(hub.send(partner, Ring::max_payload)) << round;
    partner.port.reset();
    EXPECT_TRUE(hub.port->forget(partner.contact->address));
  }
}

TEST_P(LocalPorts, BlocksLoseNothingWhilePacketsAreDeclinedAndRingsChangeHands) {
  std::mt19937 random;
  for (int i = 0; i < Mailbox::ring_count + 8; ++i) add();
  for (Station& station : stations)
    station.checker.declines = [&](Address) { return random() % 4 == 0; };
  for (int step = 0; step < 40000; ++step) {
    const auto busy = step / 4000 * 5 + random() % (Mailbox::ring_count + 2);
    Station& other = stations[1 + busy % (stations.size() - 1)];
    const std::size_t bytes = random() % (random() % 2 == 0 ? 1024 : Ring::max_payload);
    random() % 2 == 0 ? other.send(hub, bytes) : hub.send(other, bytes);
    stations[random() % stations.size()].poll();
    if (step % 2 == 0) hub.poll();
  }
  for (Station& station : stations) {
    station.checker.declines = nullptr;
    while (station.poll()) {
    }
    EXPECT_EQ(station.checker.received[hub.contact->address], hub.sent[station.contact->address]);
  }
  expect_all_delivered();
}

TEST_P(LocalPorts, APacketThatMayBeEarlyComesFirstInAPoll) {
  Station& sender = add();
  ASSERT_TRUE(earn_ring(sender));
  hub.checker.least_early_bytes = 100;
  const std::uint64_t before = hub.checker.total;
  for (const std::size_t bytes : {100, 8, 8, 100, 8}) EXPECT_TRUE(sender.send(hub, bytes));
  EXPECT_TRUE(hub.poll());
  EXPECT_EQ(hub.checker.total - before, 3);
  EXPECT_TRUE(hub.poll());
  EXPECT_EQ(hub.checker.total - before, 5);
}

TEST_P(LocalPorts, ClosedPeersGiveTheirRingsBackAndLoseNothing) {
  for (int i = 0; i < 2 * Mailbox::ring_count + 1; ++i) {
    Station& sender = add();
    EXPECT_TRUE(earn_ring(sender)) << i;
    sender.fill(hub);
    sender.port.reset();
  }
  expect_all_delivered();
}

TEST_P(LocalPorts, ARingWhoseOfferFoundNoRoomIsNotLost) {
  Station& flooder = add();
  for (int i = 0; i < Mailbox::ring_count; ++i) {
    Station& sender = add();
    flooder.fill(sender);
    sender.fill(hub);
    while (hub.poll()) {
    }
  }
  EXPECT_TRUE(earn_ring(add()));
}

TEST_P(LocalPorts, AClosedPeerTakesAnyAmount) {
  Station& sender = add();
  ASSERT_TRUE(earn_ring(sender));
  sender.fill(hub);
  hub.port.reset();
  Station& stranger = add();
  for (int i = 0; i < 1000; ++i) {
    ASSERT_TRUE(sender.send(hub, size_of_packet(i)));
    ASSERT_TRUE(stranger.send(hub, size_of_packet(i)));
  }
}

TEST_P(LocalPorts, APeerWhoseSegmentHasGoneTakesAnyAmount) {
  LocalTransport elsewhere(GetParam());
  Station gone(elsewhere, Address{1000});
  gone.port.reset();
  for (int i = 0; i < 1000; ++i) ASSERT_TRUE(hub.send(gone, size_of_packet(i)));
}

TEST_P(LocalPorts, APacketRingsTheDoorbell) {
  hub.port->doorbell().arm();
  EXPECT_FALSE(hub.port->needs_poll());
  add().send(hub);
  EXPECT_TRUE(hub.port->needs_poll());
  EXPECT_FALSE(hub.port->doorbell().armed());
}

TEST_P(LocalPorts, DoorbellsAreSpreadOverTheSetsOfACache) {
  for (const std::uint32_t each : {1, 4, 64}) {
    std::map<std::uintptr_t, int> sets;
    for (std::uint32_t rank = 0; rank < 64; ++rank) {
      const auto port =
          transport.open_local(make_address(static_cast<Process>(rank / each), rank % each + 1));
      const auto line = reinterpret_cast<std::uintptr_t>(&port->doorbell()) / threads::cache_line;
      EXPECT_LE(++sets[line % 64], 3) << each << " endpoints in each process";
    }
  }
}

TEST_P(LocalPorts, RoomOrClosingWakesAStarvedSender) {
  Station& sender = add();
  threads::Doorbell& doorbell = sender.port->doorbell();
  const auto starve = [&] {
    sender.fill(hub);
    doorbell.arm();
    sender.port->rest();
  };
  // Large packets fill the inbox before they earn an offer, which would ring the bell too.
  while (sender.send(hub, Ring::max_payload)) {
  }
  doorbell.arm();
  sender.port->rest();
  hub.poll();
  EXPECT_FALSE(doorbell.armed()) << "on the inbox";

  ASSERT_TRUE(earn_ring(sender));
  starve();
  hub.poll();
  EXPECT_FALSE(doorbell.armed()) << "on its ring";

  starve();
  hub.port.reset();
  EXPECT_FALSE(doorbell.armed()) << "by the close";
}

// More peers than rings. The busy ones change, and anyone may be slow to poll.
TEST_P(LocalPorts, OrderHoldsInAnyInterleaving) {
  constexpr int peers = 3 * Mailbox::ring_count;
  for (int i = 1; i < peers; ++i) add();
  std::mt19937 random(static_cast<unsigned>(GetParam()));
  int recalls = 0;
  for (int step = 0; step < 20000 && !HasFailure(); ++step) {
    Station& station = stations[(step / 500 * 7 + random() % 20) % peers];
    for (auto burst = random() % 12; burst > 0; --burst)
      station.send(hub, size_of_packet(random()));
    if (random() % 4 == 0) hub.send(station, size_of_packet(random()));
    if (random() % (step / 1000 % 2 == 0 ? 2 : 50) == 0) hub.poll();
    Station& polled = stations[random() % peers];
    const bool had_ring = polled.link(hub).has_ring();
    polled.poll();
    recalls += had_ring && !polled.link(hub).has_ring() ? 1 : 0;
  }
  EXPECT_GT(recalls, Mailbox::ring_count);
  expect_all_delivered();
}

TEST_P(LocalPorts, OrderHoldsWhileThreadsSendAndClose) {
  constexpr int threads = 4;
  constexpr int turns = 10;
  constexpr std::uint64_t each = 1000;
  for (int i = 0; i < threads * turns; ++i) add();
  std::vector<std::jthread> senders(threads);
  for (int i = 0; i < threads; ++i) {
    senders[i] = std::jthread([this, i] {
      for (int turn = 0; turn < turns; ++turn) {
        Station& sender = stations[1 + i * turns + turn];
        for (std::uint64_t number = 0; number < each; ++number) {
          while (!sender.send(hub, size_of_packet(number))) std::this_thread::yield();
          for (int earlier = 0; earlier <= turn; earlier += 2)
            stations[1 + i * turns + earlier].poll();
          sender.poll();
        }
        if (turn % 2 == 1) sender.port.reset();
      }
    });
  }
  while (hub.checker.total < threads * turns * each) {
    if (!hub.poll()) std::this_thread::yield();
  }
  senders.clear();
  expect_all_delivered();
}

}  // namespace
}  // namespace mpix::net::local
