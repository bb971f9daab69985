// How to reach an endpoint's UD queue pair.
#pragma once

#include <array>
#include <cstdint>

#include "net/card.hpp"

namespace mpix::net::verbs {

enum class Fabric : std::uint8_t { none, infiniband, routed_infiniband, roce_v1, roce_v2 };

// A port of an adapter, as its peers see it.
struct Location {
  std::array<std::uint8_t, 16> gid{};
  std::uint16_t lid = 0;
  std::uint16_t mtu = 0;
  std::uint16_t partition_key = 0;
  Fabric fabric = Fabric::none;
  std::uint8_t read_depth = 0;  // the RDMA reads that one QP can serve at once
};

struct PortAddress {
  Location location;
  std::uint32_t queue_pair = 0;
  std::uint32_t queue_key = 0;
  std::uint32_t key = 0;  // opens every packet for this endpoint, and no other's
  std::uint16_t datagram_bytes = 0;
  std::uint16_t datagram_receives = 0;
  std::uint16_t slot_bytes = 0;
  std::uint16_t shared_receives = 0;  // zero: takes no RC connection
};

inline PortAddress address_of(const Card& card) {
  return card.port_address<TransportId::verbs, PortAddress>();
}
inline void set_address(Card& card, const PortAddress& address) {
  card.set_port_address<TransportId::verbs>(address);
}

}  // namespace mpix::net::verbs
