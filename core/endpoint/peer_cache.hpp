// Leads from the ranks that a communicator has lately used to their peers.
#pragma once

#include <cstdint>
#include <memory>

namespace mpix::core {

struct Peer;

// A hash table with linear probing, so no two ranks evict each other, however they are spaced. It
// grows to `most_ranks`, and then starts afresh.
class PeerCache {
 public:
  static constexpr std::uint32_t most_ranks = 256;

  PeerCache() = default;
  PeerCache(const PeerCache&) = delete;
  PeerCache& operator=(const PeerCache&) = delete;

  // Null for any other number.
  [[gnu::always_inline]] Peer* find(int rank) const {
    const Entry* entry = &entries_[home_of(rank)];
    while (entry->rank != rank && entry->peer != nullptr)
      [[unlikely]] entry = &entries_[(entry - entries_ + 1) & mask_];
    return entry->peer;
  }

  // For a rank that find() does not know. Does not throw.
  void add(int rank, Peer& peer);

 private:
  struct Entry {
    int rank = 0;
    Peer* peer = nullptr;
  };
  static constexpr std::uint32_t first_size = 8;

  std::uint32_t home_of(int rank) const {
    return static_cast<std::uint32_t>(rank) * 0x9e3779b9U >> 23 & mask_;
  }
  void make_room();

  Entry* entries_ = first_;
  std::uint32_t mask_ = first_size - 1;
  std::uint32_t used_ = 0;
  Entry first_[first_size];
  std::unique_ptr<Entry[]> grown_;
};

}  // namespace mpix::core
