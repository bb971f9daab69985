// What travels in one message of the provider's, and what a card says of a port.
#pragma once

#include <cstring>

#include "net/transport.hpp"

namespace mpix::net::ofi {

// An RDM endpoint's address, as fi_getname gives it.
struct Name {
  bool operator==(const Name&) const = default;
  bool operator<(const Name& other) const { return bytes < other.bytes; }

  alignas(8) std::array<std::byte, 56> bytes{};
};

struct PortAddress {
  bool exists() const { return name_bytes != 0; }

  Name name;
  std::uint32_t dialect = 0;  // equal for ports whose providers and formats are the same
  std::uint16_t device = 0;   // on its node
  std::uint16_t name_bytes = 0;
};

// An endpoint never has both a verbs port and an ofi port, so this takes the room of verbs'.
inline PortAddress address_of(const Card& card) {
  return card.port_address<TransportId::verbs, PortAddress>();
}
inline void set_address(Card& card, const PortAddress& address) {
  card.set_port_address<TransportId::verbs>(address);
}

// Opens every message for that endpoint of that job. A provider may give a closed endpoint's name
// to another, which must not take what is still sent there.
constexpr std::uint32_t key_of(std::uint64_t job, Address endpoint) {
  return (job ^ static_cast<std::uint64_t>(endpoint)) * 0x9e3779b97f4a7c15 >> 32;
}

// A message of the provider's has one record or several. A record is a header, a payload, and
// perhaps the sender's name.
struct Header {
  static constexpr std::uint8_t is_status = 1;  // not a packet: it has no payload and no number
  static constexpr std::uint8_t wants_status = 2;
  static constexpr std::uint8_t is_goodbye = 4;
  // The sender has RMA under way, which the receiver's packets may be queued behind.
  static constexpr std::uint8_t is_busy = 8;
  static constexpr std::uint8_t is_probe = 16;  // for the port, and not for a link
  // A greeting and its answer, which have no counts. One record may be both.
  static constexpr std::uint8_t is_hello = 32;
  static constexpr std::uint8_t is_welcome = 64;

  bool has(std::uint8_t flag) const { return (flags & flag) != 0; }

  std::uint32_t key = 0;
  // Providers match messages in order, but may complete their receives in another.
  std::uint32_t sequence = 0;
  std::uint32_t received = 0;  // the sender has every packet before this one
  std::uint32_t consumed = 0;  // the cost of all that its endpoint has taken
  Address from{};
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  std::uint8_t kind = 0;
  std::uint8_t flags = 0;
  std::uint16_t name_bytes = 0;
  std::uint32_t payload_bytes = 0;
};
static_assert(sizeof(Header) == 48);

// ofi_rxm sends this much without a rendezvous of its own.
inline constexpr std::size_t message_bytes = 16 * 1024;
inline constexpr std::size_t max_packet_bytes = message_bytes - sizeof(Header) - sizeof(Name);

// Where a record starts, behind others that take that many bytes.
constexpr std::size_t record_start(std::size_t bytes) { return (bytes + 15) / 16 * 16; }

struct Record {
  std::size_t bytes() const { return sizeof header + payload.size() + header.name_bytes; }
  Name sender() const {
    Name name;
    std::memcpy(name.bytes.data(), payload.data() + payload.size(), header.name_bytes);
    return name;
  }

  Header header;
  std::span<const std::byte> payload;
};

// Whether the bytes start with a well-formed record for the endpoint with that key.
inline bool decode(std::span<const std::byte> bytes, std::uint32_t key, Record& record) {
  if (bytes.size() < sizeof(Header)) return false;
  Header& header = record.header;
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.key != key || header.payload_bytes > max_packet_bytes ||
      header.name_bytes > sizeof(Name) ||
      header.payload_bytes + header.name_bytes > bytes.size() - sizeof header) {
    return false;
  }
  record.payload = bytes.subspan(sizeof header, header.payload_bytes);
  return true;
}

// Completes a record whose payload is in place, behind the `bytes` that the message has so far.
// Returns the message's new size. `sender` may be null.
inline std::size_t encode(std::byte* message, std::size_t bytes, Header header,
                          const PortAddress* sender) {
  const std::size_t start = record_start(bytes);
  const std::size_t end = start + sizeof header + header.payload_bytes;
  std::fill(message + bytes, message + start, std::byte{});
  if (sender != nullptr) {
    header.name_bytes = sender->name_bytes;
    std::memcpy(message + end, sender->name.bytes.data(), sender->name_bytes);
  }
  std::memcpy(message + start, &header, sizeof header);
  return end + header.name_bytes;
}

}  // namespace mpix::net::ofi
