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
  if (const auto found = peers_.find(contact->address); found != peers_.end()) return found->second;
  // With room for every peer in these lists, a poll need not allocate.
  for (auto* list : {&sending_, &lost_}) list->reserve(std::bit_ceil(peers_.size() + 1));
  Peer& peer = peers_[contact->address];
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
  } catch (...) {
    peers_.erase(contact->address);
    throw;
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
    try {
      rendezvous_.prepare(send, peer);
      if (peer.backlog.empty() && rendezvous_.announce(send, peer)) return;
    } catch (const std::bad_alloc&) {
      // A send that was prepared is announced from the backlog.
      if (!is_announced(send)) {
        send.detached = true;
        complete(send);
        throw;
      }
    }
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
  if (sending_.empty() && !rendezvous_.has_new()) return false;
  bool worked = false;
  std::erase_if(sending_, [&](Peer* peer) {
    if (peer->lost()) {
      give_up(*peer);
      worked = true;
    }
    // Transfers go first: a peer may be waiting for a reply behind an endless backlog.
    try {
      worked |= rendezvous_.advance(*peer);
      worked |= send_backlog(*peer);
    } catch (const std::bad_alloc&) {
      // The step that failed has changed nothing, and the next poll tries it again.
    }
    peer->listed = !peer->backlog.empty() || !peer->transfers.empty();
    return !peer->listed;
  });
  set_chore(chore_sending, !sending_.empty() || rendezvous_.has_new());
  return worked;
}

void Endpoint::set_error_without_memory(Request& request) {
  if (!request.extras) request.extras = std::move(spare_extras_);
  request.extend().error = out_of_memory();
}

std::size_t Endpoint::truncate(Request& receive, std::size_t sent) {
  set_error(receive, [&] {
    return Error(
        MPI_ERR_TRUNCATE,
        text("a message of {} bytes from rank {} was truncated: the receive buffer holds {}", sent,
             receive.outcome.source, receive.region.bytes));
  });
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

bool Endpoint::take_unexpected(Request& receive) {
  Arrival* arrival = nullptr;
  try {
    arrival = unexpected_.find(receive.key);
    if (arrival == nullptr) return false;
    if (arrival->kind != static_cast<std::uint8_t>(Packet::eager)) rendezvous_.make_room();
  } catch (...) {
    receive.detached = true;
    complete(receive);
    throw;
  }
  claim(*arrival);
  take(receive, *arrival);
  return true;
}

Arrival* Endpoint::probe(const Tenant& tenant, Key key) {
  if (Arrival* arrival = unexpected_.find(key)) return arrival;
  for (const Peer* peer : lost_) {
    if (tenant.awaits(key.source(), peer->contact->address)) throw loss_of(*peer);
  }
  if (!throttles()) return nullptr;
  probed_in_vain_ = true;
  const auto sender = std::exchange(exhausted_by_, std::nullopt);
  if (sender && tenant.awaits(key.source(), *sender)) throw out_of_memory();
  return nullptr;
}

bool Endpoint::deliver(net::Address from, const net::Envelope& envelope,
                       std::span<const std::byte> payload) {
  try {
    if (!spare_extras_) [[unlikely]]
      spare_extras_ = std::make_unique<RequestExtras>();
    if (dispatch(from, envelope, payload)) [[likely]]
      return true;
  } catch (const std::bad_alloc&) {
    flow_.note_exhaustion(from);
  }
  throttles_.store(true, std::memory_order_relaxed);
  return false;
}

// Whatever must be allocated is allocated before the packet has had any effect.
bool Endpoint::dispatch(net::Address from, const net::Envelope& envelope,
                        std::span<const std::byte> payload) {
  const auto kind = static_cast<Packet>(envelope.kind);
  const Key key(Context{envelope.first}, envelope.second);
  if (kind == Packet::cancel) {
    withdraw_announcement(from, key, payload);
  } else if (kind > Packet::announce_open) {
    rendezvous_.handle(from, envelope, payload);
  } else if (kind == Packet::eager || payload.size() == sizeof(Announcement)) {
    if (kind != Packet::eager) rendezvous_.make_room();
    auto* receive = static_cast<Request*>(posted_.take(key));
    if (receive == nullptr) return keep_unexpected(key, from, kind, payload);
    if (kind == Packet::eager) {
      fill(*receive, key, payload);
    } else {
      accept(*receive, key, from, kind, payload);
    }
  }
  return true;
}

bool Endpoint::keep_unexpected(Key key, net::Address from, Packet kind,
                               std::span<const std::byte> payload) {
  // An announcement stays, since its sender may still cancel it.
  if (kind == Packet::eager && freed_contexts_.contains(key.context)) return true;
  const bool open = flow_.is_open(unexpected_.bytes());
  if (!open && !flow_.admits(from, std::chrono::steady_clock::now())) return false;
  Arrival& arrival = unexpected_.add(key, from, static_cast<std::uint8_t>(kind), payload);
  if (!open) flow_.note_admitted(arrival);
  return true;
}

void Endpoint::discard_messages(Context first) noexcept try {
  freed_contexts_.add(first);
  for (std::uint64_t i = 0; i < FreedContexts::block && !unexpected_.empty(); ++i) {
    for (Arrival* arrival : unexpected_.all_in(Context{static_cast<std::uint64_t>(first) + i})) {
      if (arrival->kind != static_cast<std::uint8_t>(Packet::eager)) continue;
      claim(*arrival);
      unexpected_.recycle(*arrival);
    }
  }
} catch (const std::bad_alloc&) {
  // The messages then go with the endpoint.
}

Request* Endpoint::receive_awaiting(net::Address sender, const Need& need) {
  return static_cast<Request*>(posted_.find_if([&](const Filed& filed) {
    const auto& receive = static_cast<const Request&>(filed);
    return (need.scope != Need::one_request || &receive == need.request || receive.wakes_task) &&
           receive.tenant->awaits(receive.key.source(), sender);
  }));
}

// Whether an operation that is under way may need a packet from that sender.
bool Endpoint::awaits(net::Address sender, const Need& need) {
  if (need.scope == Need::every_sender) return true;
  // All peers without a ring of their own are behind the packet that blocks the inbox.
  if (probed_in_vain_ || local_.inbox_is_blocked_by(sender) || rendezvous_.involves(sender))
    return true;
  if (const auto found = peers_.find(sender); found != peers_.end() && found->second.listed)
    return true;
  return receive_awaiting(sender, need) != nullptr;
}

bool Endpoint::relent(const Need& need) {
  const Guard guard(lock_);
  flow_.relent(std::chrono::steady_clock::now(),
               [&](net::Address sender) { return awaits(sender, need); });
  probed_in_vain_ = false;
  flow_.take_exhaustion();
  if (poll_ports(true)) return true;
  exhausted_by_ = flow_.take_exhaustion();
  if (exhausted_by_) fail_for_lack_of_memory(*exhausted_by_);
  return false;
}

// The sender's next packet can be neither matched nor kept, so no later one can arrive.
void Endpoint::fail_for_lack_of_memory(net::Address sender) {
  while (Request* found = receive_awaiting(sender, {})) {
    Request& receive = *found;
    posted_.remove(receive);
    set_error(receive, [&] {
      return Error(MPI_ERR_NO_MEM,
                   text("out of memory: {} MiB of messages wait unreceived, and the one for this "
                        "receive is behind more",
                        unexpected_.bytes() >> 20));
    });
    complete(receive);
    doorbell().ring();
  }
}

void Endpoint::withdraw_announcement(net::Address from, Key key,
                                     std::span<const std::byte> payload) {
  Withdrawal withdrawal;
  if (payload.size() != sizeof withdrawal) return;
  std::memcpy(&withdrawal, payload.data(), sizeof withdrawal);
  if (withdrawal.sender.address != from) return;
  const auto is_it = [&](const Filed* filed) {
    const auto* arrival = static_cast<const Arrival*>(filed);
    const auto announcement = announcement_in(*arrival);
    return announcement && announcement->transfer == withdrawal.transfer && arrival->from == from;
  };
  // Programs cancel their oldest sends first, or their newest, so the search comes from both ends.
  Filed* front = key.has_wildcard() ? nullptr : unexpected_.find(key);
  for (Filed* back = front; front != nullptr; front = front->next) {
    back = back->previous;
    Filed* const found = is_it(front) ? front : is_it(back) ? back : nullptr;
    if (found == nullptr) continue;
    rendezvous_.confirm_cancel(withdrawal);
    claim(static_cast<Arrival&>(*found));
    return unexpected_.recycle(static_cast<Arrival&>(*found));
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
  set_error(request, [&] { return loss_of(peer); });
  complete(request);
}

void Endpoint::fail_if_lost(Request& receive) {
  for (const Peer* peer : lost_) {
    if (!receive.tenant->awaits(receive.key.source(), peer->contact->address)) continue;
    posted_.remove(receive);
    return fail_for(*peer, receive);
  }
}

}  // namespace mpix::core
