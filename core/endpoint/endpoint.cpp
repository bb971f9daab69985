// An endpoint's life, and its polls.
#include "core/endpoint/endpoint.hpp"

namespace mpix::core {
namespace {

bool work_unlocked(const net::Ports& ports) {
  bool worked = false;
  for (const net::RemotePort& remote : ports.remote) worked |= remote.port->work_unlocked();
  return worked;
}

}  // namespace

Endpoint::Endpoint(net::Transports& transports, net::Ports ports, int home, bool may_bias,
                   Clients::Callback on_retirement)
    : ports_(std::move(ports)),
      lock_(may_bias),
      local_(*ports_.local),
      clients_(on_retirement),
      transports_(transports),
      home_(home) {}

// Requests are left only when the program finalizes without completing or freeing them.
Endpoint::~Endpoint() {
  clients_.drop_callback();
  scheduler_.abandon_all();
  for (Request* request : requests_.in_use()) {
    if (request->extras) request->extras->persistent.reset();
  }
  for (Request* request : requests_.in_use()) requests_.discard(*request);
}

bool Endpoint::deliver(net::Address from, const net::Envelope& envelope,
                       std::span<const std::byte> payload) {
  try {
    if (handle_packet(*this, {from, envelope, payload})) [[likely]]
      return true;
  } catch (const std::bad_alloc&) {
    matcher_.note_exhaustion(from);
  }
  matcher_.set_throttles(true);
  return false;
}

void Endpoint::lost(net::Address address, const std::string& reason) {
  Peer* peer = peers_.find(address);
  // A receive may wait for a peer to which nothing was ever sent.
  if (const net::Contact contact = peer == nullptr ? net::find_card(address) : nullptr)
    peer = &peers_.get(contact);
  if (peer == nullptr || peer->lost()) return;
  peers_.mark_lost(*peer, reason);
  sender_.schedule(*peer);
}

void Endpoint::fail_for(const Peer& peer, Request& request) {
  requests_.set_error(request, [&] { return peer.loss(); });
  requests_.complete(request);
}

// An eager send is not cancelled: it completes without its receiver in any case.
void Endpoint::cancel(Request& request) {
  if (request.complete()) return;
  if (request.kind == Request::Kind::receive) {
    matcher_.cancel(request);
  } else if (request.kind == Request::Kind::send && request.is_rendezvous()) {
    rendezvous_.cancel(request);
    pending_.set(PendingWork::cancels, true);
  }
  after_work();
}

void Endpoint::forget_departed_peers() {
  const Guard guard(lock_);
  peers_.forget_departed();
}

bool Endpoint::grant_credit(const Need& need) {
  const Guard guard(lock_);
  matcher_.grant_credit(need);
  if (poll_ports(true)) return true;
  matcher_.fail_starved_receives(need);
  return false;
}

bool Endpoint::poll_ports(bool sweep) {
  if (sweep) matcher_.set_throttles(false);
  bool worked = local_.poll(*this, matcher_);
  for (const net::RemotePort& remote : ports_.remote) {
    const std::uint32_t in_use = PendingWork::on(remote.transport);
    if (!sweep && !pending_.any(in_use)) continue;
    try {
      if (!remote.port->poll(*this)) continue;
      worked = true;
    } catch (const std::bad_alloc&) {
      // The port has lost nothing, but may have completed what another thread sleeps on.
      doorbell().ring();
    }
    pending_.set(in_use, true);
  }
  if (pending_.any(PendingWork::cancels)) [[unlikely]]
    pending_.set(PendingWork::cancels, rendezvous_.settle_cancels());
  if (rendezvous_.has_new() || !sender_.idle()) worked |= sender_.advance();
  if (worked) doorbell().ring();
  return worked;
}

bool Endpoint::progress_fully(bool sweep) {
  if (!polled_transports().empty()) transports_.serve(polled_transports());
  bool worked = false;
  {
    const Guard guard(lock_);
    worked = poll_ports(sweep);
  }
  worked |= work_unlocked(ports_);
  return scheduler_.run() || worked;
}

void Endpoint::rest() {
  const Guard guard(lock_);
  scheduler_.park_soon();
  local_.rest();
  for (const net::RemotePort& remote : ports_.remote) remote.port->rest();
}

bool Endpoint::has_work() const {
  return pending_.any(PendingWork::sends | PendingWork::cancels) || has_ready_work();
}

bool Endpoint::has_ready_work() const {
  if (scheduler_.has_work()) return true;
  for (const net::RemotePort& remote : ports_.remote) {
    if (remote.port->needs_poll()) return true;
  }
  return local_.needs_poll();
}

bool Endpoint::visit() {
  std::unique_lock guard(lock_, std::try_to_lock);
  if (!guard) return false;
  bool worked = poll_ports(true);
  if (!worked && !ports_.remote.empty()) {
    for (const net::RemotePort& remote : ports_.remote) remote.port->rest();
    worked = poll_ports(true);
  }
  guard.unlock();
  worked |= work_unlocked(ports_);
  return scheduler_.run() || worked;
}

bool Endpoint::drain() {
  while (work_unlocked(ports_)) {
  }
  const std::unique_lock guard(lock_, std::try_to_lock);
  if (!guard) return false;
  poll_ports(true);
  bool drained = sender_.idle();
  for (const net::RemotePort& remote : ports_.remote) drained = drained && remote.port->drain();
  return drained;
}

}  // namespace mpix::core
