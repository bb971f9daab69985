// Fills and grows the cache.
#include "core/endpoint/peer_cache.hpp"

#include <algorithm>
#include <new>

namespace mpix::core {

void PeerCache::add(int rank, Peer& peer) {
  if (2 * used_ > mask_) make_room();
  std::uint32_t place = home_of(rank);
  while (entries_[place].peer != nullptr) place = (place + 1) & mask_;
  entries_[place] = {rank, &peer};
  ++used_;
}

// The ranks that were known come back as they are used.
void PeerCache::make_room() {
  const std::uint32_t size = 2 * (mask_ + 1);
  if (Entry* larger = used_ < most_ranks ? new (std::nothrow) Entry[size] : nullptr) {
    grown_.reset(entries_ = larger);
    mask_ = size - 1;
  }
  std::fill_n(entries_, mask_ + 1, Entry{});
  used_ = 0;
}

}  // namespace mpix::core
