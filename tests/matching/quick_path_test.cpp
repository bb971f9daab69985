// What the quick path of a send needs to find: the communicator, and the peer.
#include <gtest/gtest.h>

#include "core/communicator/binding.hpp"

namespace mpix::core {
namespace {

TEST(QuickPath, KnowsAllNeighboursOfAStencilHoweverTheyAreSpaced) {
  std::array<Peer, 27> peers;
  for (const int row : {3, 16, 64, 256, 1024}) {
    PeerCache cache;
    const auto rank_of = [&](int i) { return 5 + i % 3 + i / 3 % 3 * row + i / 9 * row * row; };
    int misses = 0;
    for (int exchange = 0; exchange < 4; ++exchange) {
      misses = 0;
      for (int i = 0; i < 27; ++i) {
        if (cache.find(rank_of(i)) == &peers[i]) continue;
        ASSERT_EQ(cache.find(rank_of(i)), nullptr);
        cache.add(rank_of(i), peers[i]);
        ++misses;
      }
    }
    EXPECT_EQ(misses, 0) << row;
    for (const int other : {0, int{MPI_PROC_NULL}, int{MPI_ANY_SOURCE}})
      EXPECT_EQ(cache.find(other), nullptr);
  }
}

TEST(QuickPath, KeepsOnlySoManyPeers) {
  PeerCache cache;
  Peer peer;
  for (int rank = 0; rank < 5000; ++rank) {
    cache.add(rank, peer);
    ASSERT_EQ(cache.find(rank), &peer);
  }
  std::uint32_t known = 0;
  for (int rank = 0; rank < 5000; ++rank) known += cache.find(rank) != nullptr ? 1 : 0;
  EXPECT_LE(known, PeerCache::most_ranks);
}

TEST(QuickPath, FindsTheCallersRankInEachThreadCommunicator) {
  std::array<std::max_align_t, 2> stand_ins{};
  ThreadRank older{abi::Comm::make(100), reinterpret_cast<Communicator*>(&stand_ins[0])};
  ThreadRank newer{abi::Comm::make(101), reinterpret_cast<Communicator*>(&stand_ins[1]), &older};
  thread_ranks = &newer;
  EXPECT_EQ(resolve_quickly(older.handle), older.communicator);
  EXPECT_EQ(resolve_quickly(newer.handle), newer.communicator);
  EXPECT_EQ(resolve_quickly(abi::Comm::make(102)), nullptr);
  thread_ranks = nullptr;
}

}  // namespace
}  // namespace mpix::core
