// What an endpoint keeps for another one that it talks to.
#pragma once

#include <string>

#include "core/endpoint/line.hpp"
#include "core/endpoint/request.hpp"
#include "net/local/local_port.hpp"

namespace mpix::core {

// The kinds of packet. The first three are matched, and their envelope is the message's key.
// In the others, `first` is the number of the transfer at the endpoint that gets the packet.
enum class Packet : std::uint8_t {
  eager,          // the whole message
  announce,       // an Announcement: the data comes once a receive has matched
  announce_open,  // the same, with a window that the receiver may fetch from
  clear,          // to the sender: stream `second` bytes to the transfer that the payload names
  data,           // to the receiver: the next bytes
  share,          // to the sender, a thread of this process: help to copy
  done,           // to the sender: its buffer is no longer needed
  cancel,         // to the receiver; the envelope is the key, and the payload a Withdrawal
  cancelled,      // to the sender: no receive had matched
};

struct Transfer;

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
          if (bytes >= net::local::Stager::least_bytes && local != nullptr) {
            stage(from, offset, payload);
          } else {
            from.read(offset, payload);
          }
        });
  }
  void stage(const Region& from, std::size_t offset, std::span<std::byte> payload) const;

  bool lost() const { return eager_below == 0; }

  net::local::LocalLink* local = nullptr;  // `link` again, when the compiler may know its type
  std::size_t eager_below = 0;
  Line<Request> backlog;  // sends whose first packet found no room, in order
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;

  net::Link* link = nullptr;
  net::Path path{};
  bool listed = false;       // among the endpoint's peers with work to do
  Line<Transfer> transfers;  // those that have a step to take
  net::Contact contact;
  std::string why_lost;
};

}  // namespace mpix::core
