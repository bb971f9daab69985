// How to reach an endpoint's UD queue pairs.
#pragma once

#include <array>
#include <cstdint>

#include "net/card.hpp"

namespace mpix::net::verbs {

enum class Fabric : std::uint8_t { none, infiniband, routed_infiniband, roce_v1, roce_v2 };

// A port of an adapter, as its peers see it.
struct Location {
  using Id = std::pair<std::uint16_t, std::array<std::uint8_t, 16>>;
  // Tells the ports of one fabric apart.
  Id id() const { return {lid, gid}; }

  std::array<std::uint8_t, 16> gid{};
  std::uint16_t lid = 0;
  std::uint16_t mtu = 0;
  std::uint16_t partition_key = 0;
  Fabric fabric = Fabric::none;
  std::uint8_t read_depth = 0;  // the RDMA reads that one QP can serve at once
};

// Which connected QPs an endpoint has on a rail, and where their receives are posted.
enum class Connections : std::uint8_t { none, rc_with_srq, rc_without_srq, xrc };

// A rail is an endpoint's queues on one adapter.
struct RailAddress {
  bool exists() const { return location.fabric != Fabric::none; }

  Location location;
  std::uint32_t queue_pair : 24 = 0;
  Connections connections : 8 = Connections::none;
  std::uint16_t datagram_bytes = 0;
  std::uint16_t datagram_receives = 0;
  std::uint16_t slot_bytes = 0;
  std::uint16_t connection_receives = 0;
};

struct PortAddress {
  const RailAddress& home() const { return rails[0]; }

  std::array<RailAddress, 2> rails;  // the second is the standby, if there is one
  std::uint32_t queue_key = 0;
  std::uint32_t key = 0;         // opens every packet for this endpoint, and no other's
  std::uint32_t srq_number = 0;  // for XRC, on the home rail
};

inline PortAddress address_of(const Card& card) {
  return card.port_address<TransportId::verbs, PortAddress>();
}
inline void set_address(Card& card, const PortAddress& address) {
  card.set_port_address<TransportId::verbs>(address);
}

}  // namespace mpix::net::verbs
