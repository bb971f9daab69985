// What travels in one verbs send: a header, then a fragment of a packet or a status.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "net/transport.hpp"

namespace mpix::net::verbs {

// A packet is cut at multiples of a granule, so that one word says which parts of it are meant.
using Granules = std::uint64_t;
inline constexpr std::size_t granule_bytes = 128;
inline constexpr std::size_t max_packet_bytes = 64 * granule_bytes;
static_assert(max_packet_bytes >= Link::least_max_payload);

// The granules of `bytes` bytes. An empty packet has one.
constexpr Granules granules_of(std::size_t bytes) {
  return bytes == 0 ? 1 : ~Granules{0} >> (63 - (bytes - 1) / granule_bytes);
}

// Kinds of packet from this one up are the links' own.
inline constexpr std::uint8_t first_control_kind = 128;

enum class Probe : std::uint8_t {
  creation,    // shows that the network carries the sender's packets
  search,      // goes to the rail that a silent peer may have moved to, and asks for a status
  homecoming,  // from an endpoint's home rail to its own standby: the way home is open again
};

struct Header {
  static constexpr std::uint8_t is_status = 1;
  static constexpr std::uint8_t wants_status = 2;
  static constexpr std::uint8_t is_stamped = 4;
  // The sender keeps packets that its endpoint has declined, and wants no new ones.
  static constexpr std::uint8_t is_declining = 8;
  static constexpr std::uint8_t wants_loan = 16;
  // A header alone, which is for the port and not for a channel. Its kind is a Probe.
  static constexpr std::uint8_t is_probe = 32;
  static constexpr std::uint8_t all_flags = 63;

  std::uint32_t key = 0;           // from the receiver's card
  std::uint32_t acknowledged = 0;  // the sender has taken every packet before this one
  Address from{};
  std::uint32_t sequence = 0;
  std::uint32_t stamp = 0;   // counts the datagrams whose loss matters
  std::uint16_t length = 0;  // of the whole packet
  std::uint16_t offset = 0;  // of this fragment
  std::uint8_t flags = 0;
  std::uint8_t kind = 0;
  std::uint8_t moves = 0;  // the sender's changes of rail; odd while it is on its standby
  std::uint8_t unused = 0;
  std::uint64_t first = 0;
  std::uint64_t second = 0;
};
static_assert(sizeof(Header) == 48);

// The payload of a status: what its sender holds beyond `acknowledged`.
struct Status {
  std::uint64_t whole_packets = 0;  // bit i: packet acknowledged + i
  Granules first_packet = 0;        // the parts of packet `acknowledged`
  std::uint32_t latest_stamp = 0;
  std::uint16_t lacked_memory = 0;  // not zero: it had to drop a packet that is still missing
  std::uint16_t loan = 0;           // fragments that the peer may have in flight beyond its share
};

struct Fragment {
  Header header;
  std::span<const std::byte> payload;
};

// Whether the bytes are a well-formed fragment or status for the endpoint with that key.
inline bool decode(std::span<const std::byte> bytes, std::uint32_t key, Fragment& fragment) {
  if (bytes.size() < sizeof(Header)) return false;
  std::memcpy(&fragment.header, bytes.data(), sizeof(Header));
  fragment.payload = bytes.subspan(sizeof(Header));
  const Header& header = fragment.header;
  const std::size_t size = fragment.payload.size();
  if (header.key != key || header.flags > Header::all_flags) return false;
  if ((header.flags & Header::is_status) != 0) return size == sizeof(Status);
  if (header.length > max_packet_bytes || header.offset % granule_bytes != 0) return false;
  if (size == 0) return header.length == 0 && header.offset == 0;
  const std::size_t end = header.offset + size;
  return end == header.length || (end < header.length && size % granule_bytes == 0);
}

template <class Plain>
std::span<const std::byte> bytes_of(const Plain& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace mpix::net::verbs
