// The steps of a transfer.
#include "core/endpoint/rendezvous.hpp"

#include <algorithm>
#include <utility>

#include "core/endpoint/endpoint.hpp"

namespace mpix::core {
namespace {

using State = Transfer::State;

constexpr int steps_per_poll = 16;
constexpr int cancels_per_poll = 16;

// The sender's number for the transfer follows the data.
bool travels_in_rts(const Request& send, const Peer& peer) {
  return send.region.bytes + sizeof(Transfer::number) < peer.eager_below;
}

}  // namespace

void Rendezvous::enter(Transfer& transfer, State state) {
  transfer.state = state;
  if (std::exchange(transfer.queued, true)) return;
  transfer.peer->transfers.push(transfer);
  endpoint_.sender().schedule(*transfer.peer);
}

void Rendezvous::complete(Transfer& transfer) {
  open_pushes_ -= transfer.pushes ? 1 : 0;
  endpoint_.requests().complete(*std::exchange(transfer.request, nullptr));
}

void Rendezvous::end(Transfer& transfer) {
  transfer.state = State::ended;
  if (!transfer.queued) transfers_.remove(transfer);
}

void Rendezvous::prepare(Request& send, Peer& peer) {
  Transfer& transfer = transfers_.add(State::rts_sent);
  transfer.request = &send;
  transfer.peer = &peer;
  transfer.from = peer.contact->address;
  send.set_transfer(transfer.number);
  if (travels_in_rts(send, peer)) return;
  if (peer.is_in_process()) {
    offer_copy(transfer);
  } else if (send.region.layout == nullptr && send.region.bytes >= peer.eager_below) {
    transfer.rkey = peer.link->expose({send.region.data, send.region.bytes});
  }
}

bool Rendezvous::send_rts(Request& send, Peer& peer) {
  const std::uint64_t number = send.transfer();
  const std::size_t bytes = send.region.bytes;
  if (travels_in_rts(send, peer)) {
    return peer.emit(envelope_of(send.key, PacketKind::rts_with_data), bytes + sizeof number,
                     [&](std::span<std::byte> payload) {
                       peer.fill(payload.first(bytes), send.region, 0);
                       std::memcpy(payload.data() + bytes, &number, sizeof number);
                     });
  }
  const auto& rkey = transfers_.find(number)->rkey;
  return send_value(peer, envelope_of(send.key, rkey ? PacketKind::rts_with_rkey : PacketKind::rts),
                    Rts{bytes, number, rkey.value_or(net::RemoteKey{})});
}

void Rendezvous::cancel(Request& send) {
  Transfer& transfer = *transfers_.find(send.transfer());
  if (transfer.state != State::rts_sent) return;
  open_cancels_.push_back(transfer.number);
  enter(transfer, State::cancel_due);
}

bool Rendezvous::settle_cancels() {
  // Those that stay open go to the back, so a poll looks at a few of them at most.
  for (int still_open = 0; still_open < cancels_per_poll && !open_cancels_.empty();) {
    Transfer* const found = transfers_.find(open_cancels_.front());
    if (found == nullptr) {
      open_cancels_.pop_front();
      continue;
    }
    Transfer& transfer = *found;
    // A receiver that had matched the message would have said so before it closed.
    if (transfer.state == State::rts_sent && transfer.peer->link->peer_gone()) {
      transfer.request->outcome.cancelled = true;
      enter(transfer, State::sent);
    }
    open_cancels_.splice(open_cancels_.end(), open_cancels_, open_cancels_.begin());
    ++still_open;
  }
  return !open_cancels_.empty();
}

void Rendezvous::accept(Request& receive, net::Address from, PacketKind kind, const Rts& rts,
                        std::span<const std::byte> payload) {
  make_room();
  Transfer& transfer = *std::exchange(spare_, nullptr);
  transfer.request = &receive;
  transfer.from = from;
  transfer.counterpart = rts.transfer;
  transfer.bytes = receive.outcome.bytes;
  if (kind == PacketKind::rts_with_rkey) transfer.rkey = rts.rkey;
  if (kind == PacketKind::rts_with_data) {
    receive.region.write(0, payload.first(transfer.bytes));
    transfer.state = State::received;
  }
  new_.push(transfer);
}

bool Rendezvous::involves(net::Address peer) const {
  bool found = false;
  transfers_.for_each([&](const Transfer& transfer) { found |= transfer.from == peer; });
  return found;
}

void Rendezvous::route_new() {
  while (!new_.empty()) {
    Transfer& transfer = new_.front();
    try {
      transfer.peer = &endpoint_.peers().get(transfer.from);
    } catch (const std::bad_alloc&) {
      return;
    }
    new_.pop();
    enter(transfer, transfer.state);
  }
}

void Rendezvous::handle(const Packet& packet) {
  Transfer* const found = transfers_.find(packet.envelope.first);
  if (found == nullptr || found->from != packet.from) return;
  Transfer& transfer = *found;
  const PacketKind kind = packet.kind();
  if (kind == PacketKind::data) return take_data(transfer, packet.payload);
  if (kind == PacketKind::copy_report) return take_report(transfer, packet);
  if (transfer.state > State::cancel_due) return;
  if (kind == PacketKind::copy_invitation) return take_invitation(transfer, packet);
  const auto counterpart = packet.payload_as<std::uint64_t>();
  if (!counterpart) return;

  transfer.counterpart = *counterpart;
  if (kind == PacketKind::cts) {
    transfer.bytes = std::min<std::size_t>(packet.envelope.second, transfer.request->region.bytes);
    return enter(transfer, State::streaming);
  }
  transfer.request->outcome.cancelled = kind == PacketKind::cancel_ack;
  if (transfer.rkey && !transfer.pushes) return enter(transfer, State::sent);
  complete(transfer);
  end(transfer);
}

void Rendezvous::take_data(Transfer& transfer, std::span<const std::byte> payload) {
  if (transfer.state != State::receiving || payload.size() > transfer.bytes - transfer.moved)
    return;
  transfer.request->region.write(transfer.moved, payload);
  transfer.moved += payload.size();
  if (transfer.moved < transfer.bytes) return;
  complete(transfer);
  end(transfer);
}

void Rendezvous::fetched(void* cookie, bool succeeded) {
  enter(*static_cast<Transfer*>(cookie), succeeded ? State::received : State::cts_due);
}

bool Rendezvous::advance(Peer& peer) {
  bool worked = false;
  const Transfer* first_deferred = nullptr;
  for (int steps = 0; steps < steps_per_poll && !peer.transfers.empty(); ++steps) {
    Transfer& transfer = peer.transfers.front();
    if (&transfer == first_deferred) break;
    const State before = transfer.state;
    const Step result = step(transfer);
    if (result == Step::blocked) break;
    worked |= result != Step::deferred || transfer.state != before;
    if (result == Step::again) continue;
    peer.transfers.pop();
    if (result == Step::deferred) {
      if (first_deferred == nullptr) first_deferred = &transfer;
      peer.transfers.push(transfer);
      continue;
    }
    transfer.queued = false;
    if (result == Step::finished) transfers_.remove(transfer);
  }
  return worked;
}

Rendezvous::Step Rendezvous::step(Transfer& transfer) {
  const auto become = [&](State state, Step result) {
    transfer.state = state;
    return result;
  };
  Peer& peer = *transfer.peer;
  switch (transfer.state) {
    case State::cancel_due:
      // The cancel must not overtake the RTS, which may still be in the backlog.
      if (!peer.backlog.empty() ||
          !send_value(peer, envelope_of(transfer.request->key, PacketKind::cancel),
                      CancelRequest{transfer.number, endpoint_.card()})) {
        return Step::blocked;
      }
      return become(State::rts_sent, Step::parked);
    case State::streaming: return stream(transfer);
    case State::sent:
      if (transfer.rkey && !transfer.pushes) peer.link->withdraw(*transfer.rkey);
      return become(State::withdrawing, Step::again);
    case State::withdrawing:
      if (transfer.rkey && !peer.link->is_withdrawn(*transfer.rkey)) return Step::blocked;
      complete(transfer);
      return Step::finished;
    case State::matched: return choose(transfer);
    case State::pulling:
      if (TransferTable::slot_of(transfer).copy.copy_chunk()) return Step::again;
      return become(State::received, Step::again);
    case State::sharing: return share(transfer);
    case State::report_due: return report(transfer) ? await_report(transfer) : Step::blocked;
    case State::ended: return Step::finished;
    case State::cts_due:
      if (!tell(transfer, PacketKind::cts, transfer.number, transfer.bytes)) return Step::blocked;
      return become(State::receiving, Step::parked);
    case State::received:
      complete(transfer);
      transfer.state = State::ack_due;
      // The caller may not poll again for a long time, so the reply goes now if it can.
      return tell(transfer, PacketKind::ack, transfer.number) ? Step::finished : Step::again;
    case State::ack_due:
      return tell(transfer, PacketKind::ack, transfer.number) ? Step::finished : Step::blocked;
    default: return Step::parked;
  }
}

Rendezvous::Step Rendezvous::choose(Transfer& transfer) {
  const Region& into = transfer.request->region;
  if (transfer.bytes == 0) {
    transfer.state = State::received;
  } else if (transfer.rkey && transfer.peer->is_in_process()) {
    return accept_copy(transfer);
  } else if (transfer.rkey && into.layout == nullptr &&
             transfer.peer->link->fetch(*transfer.rkey, {into.data, transfer.bytes}, &transfer)) {
    transfer.state = State::fetching;
    return Step::parked;
  } else {
    transfer.state = State::cts_due;
  }
  return Step::again;
}

Rendezvous::Step Rendezvous::stream(Transfer& transfer) {
  Peer& peer = *transfer.peer;
  const Region& from = transfer.request->region;
  const net::Envelope envelope{transfer.counterpart, 0,
                               static_cast<std::uint8_t>(PacketKind::data)};
  std::size_t bytes = transfer.bytes - transfer.moved;
  if (peer.local == nullptr && from.layout == nullptr) {
    bytes = peer.link->send_burst(envelope, {from.data + transfer.moved, bytes});
    if (bytes == 0) return Step::blocked;
  } else {
    bytes = std::min(bytes, peer.link->max_payload());
    if (!peer.emit(envelope, from, transfer.moved, bytes)) return Step::blocked;
  }
  transfer.moved += bytes;
  if (transfer.moved == transfer.bytes) transfer.state = State::sent;
  return Step::again;
}

void Rendezvous::abandon(Peer& peer) {
  peer.transfers = {};
  transfers_.for_each([&](Transfer& transfer) {
    if (transfer.peer != &peer) return;
    if (transfer.state <= State::sent && transfer.rkey) peer.link->withdraw(*transfer.rkey);
    if (transfer.request != nullptr) endpoint_.fail_for(peer, *transfer.request);
    transfers_.remove(transfer);
  });
}

}  // namespace mpix::core
