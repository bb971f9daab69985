// Links peers, and forgets them.
#include "core/endpoint/peer_table.hpp"

#include <bit>

#include "core/endpoint/endpoint.hpp"

namespace mpix::core {

Peer* PeerTable::find(net::Address address) {
  const auto found = peers_.find(address);
  return found != peers_.end() ? &found->second : nullptr;
}

Peer& PeerTable::get(const net::Contact& contact) {
  if (Peer* known = find(contact->address)) return *known;
  // A poll that loses a peer must not need memory for this list.
  lost_.reserve(std::bit_ceil(peers_.size() + 1));
  Peer& peer = peers_[contact->address];
  peer.contact = contact;
  try {
    const auto transport = route(endpoint_.card(), *contact);
    if (!transport) throw net::Failure("no transport in MPIX_TRANSPORTS reaches it");
    peer.transport = *transport;
    for (const net::RemotePort& remote : endpoint_.ports().remote) {
      if (remote.transport != *transport) continue;
      peer.link = &remote.port->link(contact);
      endpoint_.pending().set(PendingWork::on(*transport), true);
    }
    if (peer.link == nullptr) peer.link = peer.local = &endpoint_.ports().local->link(contact);
    peer.eager_below = peer.link->max_payload() + 1;
  } catch (const net::Failure& failure) {
    mark_lost(peer, failure.what());
  } catch (...) {
    peers_.erase(contact->address);
    throw;
  }
  return peer;
}

Peer& PeerTable::get(net::Address address) {
  Peer* known = find(address);
  return known != nullptr ? *known : get(net::find_card(address));
}

void PeerTable::mark_lost(Peer& peer, const std::string& reason) {
  peer.why_lost = reason;  // first, since it may throw
  peer.eager_below = 0;
  lost_.push_back(&peer);
  endpoint_.matcher().note_lost_peer();
}

const Peer* PeerTable::lost_peer_of(const Client& client, int source) const {
  for (const Peer* peer : lost_) {
    if (client.awaits(source, peer->contact->address)) return peer;
  }
  return nullptr;
}

void PeerTable::forget_departed() {
  forget_departed(*endpoint_.ports().local);
  for (const net::RemotePort& remote : endpoint_.ports().remote) forget_departed(*remote.port);
}

// No request can involve a peer that no client names, since requests keep their clients alive.
// An acknowledgement may still be queued for such a peer, which is then in the Sender's queue.
void PeerTable::forget_departed(net::Port& port) {
  std::unordered_set<net::Address> unnamed = port.linked();
  for (const Client* client : endpoint_.clients().all()) {
    if (!unnamed.empty()) client->strike_peers(unnamed);
  }
  for (const net::Address address : unnamed) {
    const Peer* peer = find(address);
    if (peer == nullptr) {
      port.forget(address);
    } else if (!peer->listed && !peer->lost() && port.forget(address)) {
      past_traffic_.add(*peer);
      peers_.erase(address);
    }
  }
}

Traffic PeerTable::traffic() const {
  Traffic traffic = past_traffic_;
  for (const auto& [address, peer] : peers_) traffic.add(peer);
  return traffic;
}

}  // namespace mpix::core
