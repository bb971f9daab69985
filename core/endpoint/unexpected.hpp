// The unexpected message queue: messages that arrived before their receives.
#pragma once

#include <array>
#include <span>

#include "core/endpoint/key_table.hpp"
#include "net/card.hpp"

namespace mpix::core {

struct WildcardEntry;

// A packet that came before its receive. Its payload follows it in memory.
struct Arrival : Filed {
  std::span<const std::byte> payload() const {
    return {reinterpret_cast<const std::byte*>(this + 1), bytes};
  }
  // What it costs to keep, apart from the allocator's own share.
  std::size_t footprint() const { return sizeof(Arrival) + bytes; }

  Arrival* older = nullptr;
  Arrival* newer = nullptr;
  WildcardEntry* entries = nullptr;
  net::Address from{};
  std::uint32_t bytes = 0;
  std::uint8_t kind = 0;
  bool pooled = false;       // its memory has the size of its class, and may be used again
  bool over_budget = false;  // see FlowControl
};

// Messages are hashed on their own keys. A search with wildcards walks them in order of arrival,
// and hashes each that it passes under the key that would have matched it. So no message is passed
// twice by one kind of search, and programs that never pass one pay nothing.
class UnexpectedMessages {
 public:
  UnexpectedMessages() = default;
  ~UnexpectedMessages();
  UnexpectedMessages(const UnexpectedMessages&) = delete;
  UnexpectedMessages& operator=(const UnexpectedMessages&) = delete;

  // Changes nothing if it throws.
  Arrival& add(Key key, net::Address from, std::uint8_t kind, std::span<const std::byte> payload);

  // The oldest that the receive matches.
  Arrival* find(Key receive) { return empty() ? nullptr : search(receive); }
  std::vector<Arrival*> all_in(Context context);
  void remove(Arrival& arrival);
  // Takes back the memory of one that was removed.
  void recycle(Arrival& arrival);

  bool empty() const { return oldest_ == nullptr; }
  const Arrival* oldest() const { return oldest_; }
  std::size_t bytes() const { return bytes_; }
  std::size_t deepest() const { return deepest_; }

 private:
  struct Spares {
    Filed* first = nullptr;
    std::size_t bytes = 0;
  };

  Arrival* search(Key receive);
  Arrival*& first_unindexed(Key receive);
  void index_next(Key receive);

  KeyTable table_;
  Arrival* oldest_ = nullptr;
  Arrival* newest_ = nullptr;
  // For searches with any tag, with any source, and with both.
  std::array<Arrival*, 3> unindexed_{};
  std::size_t bytes_ = 0;
  std::size_t depth_ = 0;
  std::size_t deepest_ = 0;
  std::array<Spares, 32> spares_;  // by the logarithm of the room for a payload
};

}  // namespace mpix::core
