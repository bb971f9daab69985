// The peers that an endpoint has talked to, each with its link.
#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "core/endpoint/peer.hpp"

namespace mpix::core {

// What an endpoint has sent over each transport.
struct Traffic {
  void add(const Peer& peer) {
    messages[index_of(peer.transport)] += peer.messages;
    bytes[index_of(peer.transport)] += peer.bytes;
  }

  std::array<std::uint64_t, net::all_transports.size()> messages{};
  std::array<std::uint64_t, net::all_transports.size()> bytes{};
};

// Called under the endpoint's lock.
class PeerTable {
 public:
  explicit PeerTable(Endpoint& endpoint) : endpoint_(endpoint) {}

  // Makes the link on first use. A peer that cannot be linked is lost from the start.
  Peer& get(const net::Contact& contact);
  // The same, for an endpoint whose card some communicator of this process holds.
  Peer& get(net::Address address);
  Peer* find(net::Address address);

  void mark_lost(Peer& peer, const std::string& reason);
  // A lost peer that a receive from `source` could be waiting for, or null.
  const Peer* lost_peer_of(const Client& client, int source) const;

  // Drops the peers that have closed and that no client names.
  void forget_departed();
  Traffic traffic() const;

 private:
  void forget_departed(net::Port& port);

  std::vector<Peer*> lost_;
  Endpoint& endpoint_;
  std::unordered_map<net::Address, Peer> peers_;
  Traffic past_traffic_;  // to forgotten peers
};

}  // namespace mpix::core
