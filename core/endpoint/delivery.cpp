// An endpoint's traffic off the fast path: backlogs, announcements, cancels and lost peers.
#include "core/endpoint/endpoint.hpp"

namespace mpix::core {
namespace {

constexpr int backlog_per_poll = 256;

bool is_announced(const Request& send) { return send.extras && send.extras->transfer != 0; }

Error loss_of(const Peer& peer) {
  return {MPI_ERR_OTHER, text("an endpoint of process {} cannot be reached: {}",
                              static_cast<int>(process_of(peer.contact->address)), peer.why_lost)};
}

}  // namespace

Peer& Endpoint::peer(const net::Contact& contact) {
  const auto [entry, added] = peers_.try_emplace(contact->address);
  Peer& peer = entry->second;
  if (!added) return peer;
  peer.contact = contact;
  try {
    const auto path = route(card(), *contact);
    if (!path) throw net::Failure("no transport in MPIX_TRANSPORTS reaches it");
    peer.path = *path;
    for (RemotePort& remote : queues_.remote) {
      if (remote.path != *path) continue;
      peer.link = &remote.port->link(contact);
      set_chore(chore_of(*path), true);
    }
    if (peer.link == nullptr) peer.link = peer.local = &local_.link(contact);
    peer.eager_below = peer.link->max_payload() + 1;
  } catch (const net::Failure& failure) {
    peer.why_lost = failure.what();
    lost_.push_back(&peer);
  }
  return peer;
}

Peer& Endpoint::known_peer(net::Address address) {
  const auto found = peers_.find(address);
  return found != peers_.end() ? found->second : peer(net::find_card(address));
}

void Endpoint::forget_departed_peers() {
  const Guard guard(lock_);
  forget_departed_peers(local_);
  for (RemotePort& remote : queues_.remote) forget_departed_peers(*remote.port);
}

// A request holds its tenant, so only a last reply can be under way to a peer that none names.
void Endpoint::forget_departed_peers(net::Port& port) {
  std::unordered_set<net::Address> unnamed = port.linked();
  for (const Tenant* tenant : tenants_) {
    if (!unnamed.empty()) tenant->strike_peers(unnamed);
  }
  for (const net::Address address : unnamed) {
    const auto found = peers_.find(address);
    if (found == peers_.end()) {
      port.forget(address);
    } else if (!found->second.listed && !found->second.lost() && port.forget(address)) {
      past_traffic_.add(found->second);
      peers_.erase(found);
    }
  }
}

Traffic Endpoint::traffic() const {
  Traffic traffic = past_traffic_;
  for (const auto& [address, peer] : peers_) traffic.add(peer);
  return traffic;
}

const Peer* Endpoint::destination_of(const Request& send) const {
  if (is_announced(send)) return rendezvous_.peer_of(send);
  for (const Peer* peer : sending_) {
    const Filed* waiting = peer->backlog.empty() ? nullptr : &peer->backlog.front();
    while (waiting != nullptr && waiting != &send) waiting = waiting->next;
    if (waiting != nullptr) return peer;
  }
  return nullptr;
}

void Endpoint::list(Peer& peer) {
  if (std::exchange(peer.listed, true)) return;
  sending_.push_back(&peer);
  set_chore(chore_sending, true);
}

void Endpoint::send_later(Request& send, Peer& peer, bool synchronous) {
  if (peer.lost()) return fail_for(peer, send);
  ++peer.messages;
  peer.bytes += send.region.bytes;
  if (synchronous || send.region.bytes >= peer.eager_below) {
    rendezvous_.prepare(send, peer);
    if (peer.backlog.empty() && rendezvous_.announce(send, peer)) return;
  }
  peer.backlog.push(send);
  list(peer);
}

bool Endpoint::send_backlog(Peer& peer) {
  int sent = 0;
  for (; sent < backlog_per_poll && !peer.backlog.empty(); ++sent) {
    Request& send = peer.backlog.front();

    if (is_announced(send)
            ? !rendezvous_.announce(send, peer)
            : !peer.emit(envelope_of(send.key, Packet::eager), send.region, 0, send.region.bytes)) {
      break;
    }
    peer.backlog.pop();
    if (!is_announced(send)) complete(send);
  }
  return sent > 0;
}

bool Endpoint::send_more() {
  if (rendezvous_.has_new()) rendezvous_.route_new();
  if (sending_.empty()) return false;
  bool worked = false;
  std::erase_if(sending_, [&](Peer* peer) {
    if (peer->lost()) {
      give_up(*peer);
      worked = true;
    }
    // Transfers go first: a peer may be waiting for a reply behind an endless backlog.
    worked |= rendezvous_.advance(*peer);
    worked |= send_backlog(*peer);
    peer->listed = !peer->backlog.empty() || !peer->transfers.empty();
    return !peer->listed;
  });
  set_chore(chore_sending, !sending_.empty());
  return worked;
}

std::size_t Endpoint::truncate(Request& receive, std::size_t sent) {
  receive.extend().error.emplace(
      MPI_ERR_TRUNCATE,
      text("a message of {} bytes from rank {} was truncated: the receive buffer holds {}", sent,
           receive.outcome.source, receive.region.bytes));
  return receive.region.bytes;
}

void Endpoint::accept(Request& receive, Key key, net::Address from, Packet kind,
                      std::span<const std::byte> payload) {
  Announcement announcement;
  std::memcpy(&announcement, payload.data(), sizeof announcement);
  note_match(receive, key, announcement.bytes);
  rendezvous_.accept(receive, from, kind, announcement);
}

void Endpoint::take(Request& receive, Arrival& arrival) {
  const auto kind = static_cast<Packet>(arrival.kind);
  if (kind == Packet::eager) {
    fill(receive, arrival.key, arrival.payload());
  } else {
    accept(receive, arrival.key, arrival.from, kind, arrival.payload());
    after_work();
  }
  unexpected_.recycle(arrival);
}

bool Endpoint::deliver(net::Address from, const net::Envelope& envelope,
                       std::span<const std::byte> payload) {
  dispatch(from, envelope, payload);
  return true;
}

void Endpoint::dispatch(net::Address from, const net::Envelope& envelope,
                        std::span<const std::byte> payload) {
  const auto kind = static_cast<Packet>(envelope.kind);
  const Key key(Context{envelope.first}, envelope.second);
  if (kind == Packet::cancel) return withdraw_announcement(from, key, payload);
  if (kind > Packet::announce_open) return rendezvous_.handle(from, envelope, payload);
  if (kind != Packet::eager && payload.size() != sizeof(Announcement)) return;
  auto* receive = static_cast<Request*>(posted_.take(key));
  if (receive == nullptr) return unexpected_.add(key, from, envelope.kind, payload);
  if (kind == Packet::eager) return fill(*receive, key, payload);
  accept(*receive, key, from, kind, payload);
}

void Endpoint::withdraw_announcement(net::Address from, Key key,
                                     std::span<const std::byte> payload) {
  Withdrawal withdrawal;
  if (payload.size() != sizeof withdrawal) return;
  std::memcpy(&withdrawal, payload.data(), sizeof withdrawal);
  if (withdrawal.sender.address != from) return;
  for (Arrival* arrival = unexpected_.find(key); arrival != nullptr;
       arrival = static_cast<Arrival*>(arrival->next)) {
    const auto announcement = announcement_in(*arrival);
    if (!announcement || announcement->transfer != withdrawal.transfer || arrival->from != from)
      continue;
    unexpected_.remove(*arrival);
    unexpected_.recycle(*arrival);
    return rendezvous_.confirm_cancel(withdrawal);
  }
}

// A small send is not cancelled: it completes without its receiver in any case.
void Endpoint::cancel(Request& request) {
  if (request.complete()) return;
  if (request.kind == Request::Kind::send && is_announced(request)) {
    rendezvous_.cancel(request);
    set_chore(chore_cancels, true);
  } else if (request.kind == Request::Kind::receive && posted_.remove(request)) {
    request.outcome.cancelled = true;
    complete(request);
  }
  after_work();
}

void Endpoint::lost(net::Address address, const std::string& reason) {
  const auto found = peers_.find(address);
  if (found == peers_.end() || found->second.lost()) return;
  Peer& peer = found->second;
  peer.eager_below = 0;
  peer.why_lost = reason;
  lost_.push_back(&peer);
  list(peer);
}

void Endpoint::give_up(Peer& peer) {
  while (!peer.backlog.empty()) {
    Request& send = peer.backlog.front();
    peer.backlog.pop();
    if (!is_announced(send)) fail_for(peer, send);
  }
  rendezvous_.abandon(peer);
  for (Filed* receive : posted_.all()) fail_if_lost(static_cast<Request&>(*receive));
}

void Endpoint::fail_for(const Peer& peer, Request& request) {
  request.extend().error = loss_of(peer);
  complete(request);
}

void Endpoint::fail_if_lost(Request& receive) {
  for (const Peer* peer : lost_) {
    if (!receive.tenant->awaits(receive.key.source(), peer->contact->address)) continue;
    posted_.remove(receive);
    return fail_for(*peer, receive);
  }
}

void Endpoint::check_not_lost(const Tenant& tenant, int source) const {
  for (const Peer* peer : lost_) {
    if (tenant.awaits(source, peer->contact->address)) throw loss_of(*peer);
  }
}

}  // namespace mpix::core
