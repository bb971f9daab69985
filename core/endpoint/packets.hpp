// The kinds of packet that endpoints exchange, and the table of their handlers.
#pragma once

#include <cstring>
#include <optional>
#include <span>

#include "core/endpoint/key_table.hpp"
#include "net/transport.hpp"

namespace mpix::core {

class Endpoint;

// The envelope of the first six holds a message's key. In the other kinds of the rendezvous
// protocol, `first` is the number of the transfer at the endpoint that gets the packet.
enum class PacketKind : std::uint8_t {
  eager,                   // a whole message
  rts,                     // request to send: the data comes once a receive has matched
  rts_with_rkey,           // the same, and the receiver may fetch the data itself
  rts_with_rkey_and_head,  // the same, and all of the message follows as a head
  rts_with_data,           // a whole synchronous message, and then the number of its transfer
  cancel,                  // asks the receiver to drop an RTS
  cts,              // clear to send: stream `second` bytes to the transfer that the payload names
  cts_after_head,   // the same, for the bytes that follow the head
  head,             // first bytes that follow an RTS unasked; `first` is the sender's number
  data,             // the next bytes of a stream
  copy_invitation,  // lets a sender in this process copy `second` bytes into the receiver's buffer
  copy_report,      // how much of such a copy the other side has made
  ack,              // the sender's buffer is no longer needed
  cancel_ack,       // the RTS was dropped before any receive matched it
  first_free,       // higher folders number their kinds from here
};
inline constexpr std::size_t packet_kinds = 32;

inline net::Envelope envelope_of(Key key, PacketKind kind) {
  return {static_cast<std::uint64_t>(key.context), key.source_and_tag,
          static_cast<std::uint8_t>(kind)};
}

// A packet that has arrived. Its payload is valid only while its handler runs.
struct Packet {
  PacketKind kind() const { return static_cast<PacketKind>(envelope.kind); }
  Key key() const { return {Context{envelope.first}, envelope.second}; }
  // Nothing if the payload has another size.
  template <class Value>
  std::optional<Value> payload_as() const {
    if (payload.size() != sizeof(Value)) return {};
    Value value;
    std::memcpy(static_cast<void*>(&value), payload.data(), sizeof value);
    return value;
  }

  net::Address from;
  const net::Envelope& envelope;
  std::span<const std::byte> payload;
};

// Runs under the endpoint's lock in the middle of a poll, so it answers only through
// Sender::queue_reply(). If it returns false or throws std::bad_alloc, it must have changed
// nothing: the packet is then offered again, before any later one from that peer.
using PacketHandler = bool (*)(Endpoint&, const Packet&);

// Call it before the first endpoint is made.
void register_packet_handler(PacketKind kind, PacketHandler handler);

// A packet of a kind without a handler is dropped.
bool handle_packet(Endpoint& endpoint, const Packet& packet);

}  // namespace mpix::core
