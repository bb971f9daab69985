// The memory that holds mailboxes: private to the process, or shared with the node's others.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "net/card.hpp"
#include "net/local/ring.hpp"
#include "net/shared_mapping.hpp"
#include "threads/bulk_copy.hpp"
#include "threads/doorbell.hpp"

namespace mpix::net::local {

// All that an endpoint's local peers write to. It serves one endpoint and is never reused, so a
// late packet harms nobody.
struct Mailbox {
  static constexpr int ring_count = 16;
  // Rings that carry much data get these areas for their payloads. A producer writes a line fastest
  // once it has left the consumer's own cache, so together a mailbox's rings should exceed that.
  static constexpr std::array<std::uint32_t, 5> area_starts{0, 4 << 18, 6 << 18, 7 << 18, 8 << 18};
  static constexpr int area_count = area_starts.size() - 1;

  std::span<std::byte> area(int index) {
    return {areas + area_starts[index], areas + area_starts[index + 1]};
  }

  // Mailboxes start on pages, and a sender reads the doorbell of each of its peers. So the owner's
  // address chooses one of these lines, which spreads the doorbells over the sets of a cache.
  threads::Doorbell& doorbell_of(Address owner) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const auto number = static_cast<std::uint64_t>(owner);
    return lines[(number + ((number >> 32) * golden_ratio >> 58)) % std::size(lines)].doorbell;
  }

  std::atomic<bool> closed;
  struct alignas(threads::cache_line) {
    threads::Doorbell doorbell;
  } lines[4096 / threads::cache_line - 1];
  alignas(4096) Ring inbox;  // for first contact, and for all peers that have no ring
  Ring rings[ring_count];    // backed by memory only once they are lent to a peer
  alignas(4096) std::byte gap[threads::staging_offset];
  std::byte areas[area_starts.back()];  // likewise
  Block blocks[Block::in_mailbox];      // likewise
};

struct MailboxAddress {
  SharedMapping::Name segment;
  std::uint32_t index = 0;
};

inline MailboxAddress mailbox_of(const Card& card) {
  return card.port_address<TransportId::thread, MailboxAddress>();
}

// Some mailboxes of one process, in one mapping.
class Segment {
 public:
  static constexpr std::uint32_t mailbox_count = 16;

  // Both throw Failure. find() returns null if the owner has closed the segment.
  static std::shared_ptr<Segment> create(threads::Reach reach);
  static std::shared_ptr<Segment> find(const MailboxAddress& address);

  explicit Segment(std::unique_ptr<SharedMapping> mapping) : mapping_(std::move(mapping)) {}

  const SharedMapping& mapping() const { return *mapping_; }
  Mailbox& mailbox(std::uint32_t index) const {
    return reinterpret_cast<Mailbox*>(mapping_->data())[index];
  }

  // Keeps another process's segment mapped while this one lives and that mailbox is open.
  void keep(const std::shared_ptr<Segment>& neighbour, std::uint32_t index);

 private:
  static constexpr std::size_t bytes = mailbox_count * sizeof(Mailbox);

  std::unique_ptr<SharedMapping> mapping_;
  std::mutex mutex_;
  std::unordered_map<std::shared_ptr<Segment>, std::bitset<mailbox_count>> neighbours_;
};

}  // namespace mpix::net::local
