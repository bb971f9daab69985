// What an endpoint keeps for another one that it talks to.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "core/endpoint/intrusive_queue.hpp"
#include "core/endpoint/packets.hpp"
#include "core/endpoint/request.hpp"
#include "net/local/local_port.hpp"

namespace mpix::core {

struct Transfer;

// A packet that a handler has queued.
struct Reply {
  net::Contact to;
  net::Envelope envelope;
  std::vector<std::byte> payload;
};

struct Peer {
  // Sends a packet whose payload fill(span) writes. False if the link has no room.
  template <class Fill>
  [[gnu::always_inline]] bool emit(const net::Envelope& envelope, std::size_t bytes, Fill fill) {
    const auto through = [&](auto& known) __attribute__((always_inline)) {
      std::byte* payload = known.reserve(bytes);
      if (payload == nullptr) [[unlikely]]
        return false;
      fill(std::span(payload, bytes));
      known.commit(envelope);
      return true;
    };
    if (local != nullptr) [[likely]]
      return through(*local);
    return through(*link);
  }

  // Sends a packet whose payload is a part of the region.
  [[gnu::always_inline]] bool emit(const net::Envelope& envelope, const Region& from,
                                   std::size_t offset, std::size_t bytes) {
    return emit(
        envelope, bytes, [&](std::span<std::byte> payload) __attribute__((always_inline)) {
          fill(payload, from, offset);
        });
  }
  // Copies a part of the region to the start of a packet's payload.
  [[gnu::always_inline]] void fill(std::span<std::byte> payload, const Region& from,
                                   std::size_t offset) const {
    if (payload.size() >= threads::least_bulk_bytes && local != nullptr)
      return stage(from, offset, payload);
    from.read(offset, payload);
  }
  void stage(const Region& from, std::size_t offset, std::span<std::byte> payload) const;

  // Sends a whole message now, if it is small and no earlier one waits.
  [[gnu::always_inline]] bool send_at_once(Key key, const Region& from) {
    if (from.bytes >= eager_below || !backlog.empty() ||
        !emit(envelope_of(key, PacketKind::eager), from, 0, from.bytes)) [[unlikely]] {
      return false;
    }
    ++messages;
    bytes += from.bytes;
    return true;
  }

  bool lost() const { return eager_below == 0; }
  // The error of operations with a lost peer.
  Error loss() const;
  bool is_in_process() const { return traits_of(transport).locality == net::Locality::process; }

  net::local::LocalLink* local = nullptr;  // `link` again, when the compiler may know its type
  std::size_t eager_below = 0;
  IntrusiveQueue<Request> backlog;  // sends whose first packet found no room, in order
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;

  net::Link* link = nullptr;
  net::TransportId transport{};
  bool listed = false;  // in the Sender's queue
  Peer* next = nullptr;
  IntrusiveQueue<Transfer> transfers;  // those that have a step to take
  std::list<Reply> replies;
  net::Contact contact;
  std::uint64_t head_taker = 0;    // the transfer that matched its last RTS on arrival
  std::uint8_t heads_to_skip = 0;  // since it has dropped one of ours
  threads::Tuners copy_tuners;     // for large messages to a peer in this process
  std::uint32_t copy_reports = 0;  // counts its reports of shared copies
  std::string why_lost;
};

}  // namespace mpix::core
