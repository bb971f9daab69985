// The ring, with one producer and with many, across the wrap-round of both its counters.
#include <random>
#include <thread>

#include "tests/local/packets.hpp"

namespace mpix::net::local {
namespace {

// An empty ring whose counters wrap round within a few laps.
std::unique_ptr<Ring> aged_ring() {
  constexpr Position start{-3 * Ring::cell_count - 5, -3 * Ring::data_bytes - 64};
  auto ring = std::make_unique<Ring>();
  ring->skip_to(start);
  return ring;
}

void write(Ring& ring, Position end, std::size_t bytes, Address from, std::uint64_t number) {
  fill_packet(ring.payload(end, bytes), bytes, from, number);
  ring.publish(end, bytes, from, {number, bytes, 1});
}

void read(Ring& ring, Checker& checker, std::uint32_t limit) {
  ring.consume(limit, [&](auto... packet) { return checker.deliver(packet...); });
}

int claims_until_full(Ring& ring, std::size_t bytes) {
  int claims = 0;
  for (Position end; ring.claim(bytes, end);) ++claims;
  return claims;
}

TEST(Ring, IsFullWhenEitherOfItsAreasIs) {
  EXPECT_EQ(claims_until_full(*aged_ring(), Cell::room), int{Ring::cell_count});
  EXPECT_EQ(claims_until_full(*std::make_unique<Ring>(), Ring::max_payload), 4);
  // The first payload would wrap round, so it skips the end of the area.
  EXPECT_EQ(claims_until_full(*aged_ring(), Ring::max_payload), 3);
}

TEST(Ring, HoldsBackWhatFollowsAnUnpublishedPacket) {
  const auto ring = aged_ring();
  Position first;
  Position second;
  ASSERT_TRUE(ring->claim(100, first) && ring->claim(0, second));
  write(*ring, second, 0, Address{1}, 1);
  EXPECT_FALSE(ring->has_packet());
  write(*ring, first, 100, Address{1}, 0);
  Checker checker;
  read(*ring, checker, 1);
  EXPECT_FALSE(ring->all_consumed());
  read(*ring, checker, 9);
  EXPECT_EQ(checker.total, 2U);
  EXPECT_TRUE(ring->all_consumed());
}

TEST(Ring, BehavesAsAQueue) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const auto ring = aged_ring();
    Checker checker;
    for (std::uint64_t sent = 0; sent < 3000 && !HasFailure();) {
      for (auto burst = random() % 400; burst > 0; --burst, ++sent) {
        const std::size_t bytes = size_of_packet(random());
        Position end;
        if (!ring->claim(bytes, end)) {
          ASSERT_LT(checker.total, sent) << "an empty ring had no room; seed " << seed;
          break;
        }
        write(*ring, end, bytes, Address{1}, sent);
      }
      const std::uint32_t limit = random() % 300;
      const std::uint64_t expected = std::min(sent, checker.total + limit);
      read(*ring, checker, limit);
      ASSERT_EQ(checker.total, expected) << "seed " << seed;
      ASSERT_EQ(ring->has_packet(), expected < sent) << "seed " << seed;
    }
    EXPECT_LT(ring->consumed().cell, 1U << 31);
    EXPECT_LT(ring->consumed().byte, 1U << 31);
  }
}

// take_room(ring, bytes, end) moves a producer's `end` on, or says that the ring is full.
template <class TakeRoom>
void stream(int producers, std::uint64_t each, TakeRoom take_room) {
  const auto ring = aged_ring();
  std::vector<std::jthread> threads(producers);
  for (int i = 0; i < producers; ++i) {
    threads[i] = std::jthread([&, from = Address(i)] {
      Position end = ring->consumed();
      for (std::uint64_t number = 0; number < each; ++number) {
        const std::size_t bytes = size_of_packet(number);
        while (!take_room(*ring, bytes, end)) std::this_thread::yield();
        write(*ring, end, bytes, from, number);
      }
    });
  }
  Checker checker;
  while (checker.total < producers * each) {
    if (!ring->has_packet()) std::this_thread::yield();
    read(*ring, checker, 64);
  }
  EXPECT_FALSE(ring->has_packet());
}

TEST(Ring, CarriesOneProducersStream) {
  stream(1, 30000, [](Ring& ring, std::size_t bytes, Position& end) {
    if (!ring.fits(ring.after(end, bytes), ring.consumed())) return false;
    end = ring.after(end, bytes);
    return true;
  });
}

TEST(Ring, KeepsTheOrderOfEachOfManyProducers) {
  stream(4, 8000,
         [](Ring& ring, std::size_t bytes, Position& end) { return ring.claim(bytes, end); });
}

}  // namespace
}  // namespace mpix::net::local
