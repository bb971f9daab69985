// The unexpected message queue: messages that arrived before their receives.
#pragma once

#include <array>
#include <span>

#include "core/endpoint/key_table.hpp"
#include "net/card.hpp"

namespace mpix::core {

struct WildcardEntry;

// A packet that came before its receive. Its payload follows it in memory.
struct UnexpectedMessage : KeyedItem {
  std::span<const std::byte> payload() const {
    return {reinterpret_cast<const std::byte*>(this + 1), bytes};
  }
  // What it costs to keep, apart from the allocator's own share.
  std::size_t footprint() const { return sizeof(UnexpectedMessage) + bytes; }

  UnexpectedMessage* older = nullptr;
  UnexpectedMessage* newer = nullptr;
  WildcardEntry* entries = nullptr;
  net::Address from{};
  std::uint32_t bytes = 0;
  std::uint8_t kind = 0;
  bool pooled = false;       // its memory has the size of its class, and may be used again
  bool over_budget = false;  // see FlowControl
};

// A search walks the messages in order of arrival, and hashes each that it passes under the key
// that would have matched it. So no message is passed twice by one kind of search, and programs
// that never pass one pay nothing.
class UnexpectedQueue {
 public:
  UnexpectedQueue() = default;
  ~UnexpectedQueue();
  UnexpectedQueue(const UnexpectedQueue&) = delete;
  UnexpectedQueue& operator=(const UnexpectedQueue&) = delete;

  // Changes nothing if it throws.
  UnexpectedMessage& add(Key key, net::Address from, std::uint8_t kind,
                         std::span<const std::byte> payload);

  // The oldest that the receive matches.
  UnexpectedMessage* find(Key receive) { return empty() ? nullptr : search(receive); }
  // The oldest with that very key. All others with it follow through `next`.
  UnexpectedMessage* chain_of(Key key);
  std::vector<UnexpectedMessage*> all_in(Context context);
  void remove(UnexpectedMessage& message);
  // Takes back the memory of one that was removed.
  void recycle(UnexpectedMessage& message);

  bool empty() const { return oldest_ == nullptr; }
  const UnexpectedMessage* oldest() const { return oldest_; }
  std::size_t bytes() const { return bytes_; }
  std::size_t deepest() const { return deepest_; }

 private:
  // Blocks of memory of one size.
  struct Spares {
    void* take(std::size_t size);
    void keep(KeyedItem* block, std::size_t size);
    void clear();

    KeyedItem* first = nullptr;
    std::size_t bytes = 0;
  };

  UnexpectedMessage* search(Key receive);
  UnexpectedMessage*& first_unindexed(Key receive);
  void index_next(Key receive);

  KeyTable table_;
  UnexpectedMessage* oldest_ = nullptr;
  UnexpectedMessage* newest_ = nullptr;
  // For searches with no wildcard, with any tag, with any source, and with both.
  std::array<UnexpectedMessage*, 4> unindexed_{};
  std::size_t bytes_ = 0;
  std::size_t depth_ = 0;
  std::size_t deepest_ = 0;
  std::array<Spares, 32> spares_;  // by the logarithm of the room for a payload
  Spares spare_entries_;
};

}  // namespace mpix::core
