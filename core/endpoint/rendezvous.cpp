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

// A head is lost work if no receive is posted, so it is short beside the wait that then follows.
constexpr std::size_t most_head_bytes = 128 * 1024;
// Above this, one copy between threads mostly saves more than its three trips between the cores
// cost.
constexpr std::size_t most_head_bytes_in_process = 48 * 1024;
constexpr std::uint8_t heads_skipped_after_loss = 7;

// The size of the transfer's next packet. Long copies are cheaper for each byte, but the reader
// works beside the writer only from the second piece on. So a ring with room gets pieces that grow
// with the message.
std::size_t next_piece(const Transfer& transfer, std::size_t bytes) {
  const Peer& peer = *transfer.peer;
  std::size_t piece = peer.link->max_payload();
  if (peer.local != nullptr && transfer.request->region.layout == nullptr &&
      !peer.local->has_block()) {
    piece = std::max(piece, std::min({std::bit_floor(bytes) / 8, peer.local->capacity() / 4,
                                      std::size_t{net::local::Ring::data_bytes}}));
  }
  return std::min(piece, bytes - transfer.moved);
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
  Transfer& transfer = *transfers_.find(number);
  const bool with_head = wants_head(transfer);
  const PacketKind kind = !transfer.rkey ? PacketKind::rts
                          : with_head    ? PacketKind::rts_with_rkey_and_head
                                         : PacketKind::rts_with_rkey;
  if (!send_value(peer, envelope_of(send.key, kind),
                  Rts{bytes, number, transfer.rkey.value_or(net::RemoteKey{})})) {
    return false;
  }
  if (with_head) send_head(transfer);
  if (peer.heads_to_skip > 0) --peer.heads_to_skip;
  return true;
}

// Where a shared copy is offered, a head must be the whole message to be of use.
bool Rendezvous::wants_head(Transfer& transfer) const {
  const Peer& peer = *transfer.peer;
  if (peer.local == nullptr || peer.heads_to_skip > 0) return false;
  const std::size_t bytes = transfer.request->region.bytes;
  if (!transfer.rkey) return true;
  const bool pays = bytes <= most_head_bytes_in_process ||
                    (bytes <= std::min(most_head_bytes, peer.local->room_in_blocks()) &&
                     TransferTable::slot_of(transfer).copy.prefers_packets());
  return pays && transfer.from != endpoint_.card().address && peer.local->has_room_to_spare(bytes);
}

void Rendezvous::send_head(Transfer& transfer) {
  Peer& peer = *transfer.peer;
  const Region& from = transfer.request->region;
  const net::Envelope envelope{transfer.number, 0, static_cast<std::uint8_t>(PacketKind::head)};
  while (transfer.moved < std::min(from.bytes, most_head_bytes)) {
    const std::size_t bytes = next_piece(transfer, from.bytes);
    if (!(transfer.rkey ? peer.local->has_own_room(bytes) : peer.local->has_room_to_spare(bytes)))
      return;
    peer.emit(envelope, from, transfer.moved, bytes);
    transfer.moved += bytes;
  }
}

void Rendezvous::take_head(const Packet& packet) {
  const Peer* peer = endpoint_.peers().find(packet.from);
  Transfer* transfer = peer != nullptr ? transfers_.find(peer->head_taker) : nullptr;
  if (transfer != nullptr && transfer->counterpart == packet.envelope.first)
    take_data(*transfer, packet.payload);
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

// A peer on the node is answered at once. An answer that waited behind this endpoint's own copies
// would make the two sides of an exchange take turns.
void Rendezvous::accept(Request& receive, net::Address from, PacketKind kind, const Rts& rts,
                        std::span<const std::byte> payload, bool on_arrival) {
  Peer* const peer = endpoint_.peers().find(from);
  const bool local = peer != nullptr && peer->local != nullptr && !peer->lost();
  const bool at_once = local && peer->local->has_own_room(0);
  const bool has_data = kind == PacketKind::rts_with_data;
  if (has_data && at_once) {
    send_value(*peer, {rts.transfer, 0, static_cast<std::uint8_t>(PacketKind::ack)},
               std::uint64_t{});
    receive.region.write(0, payload.first(receive.outcome.bytes));
    return endpoint_.requests().complete(receive);
  }

  make_room();
  Transfer& transfer = *std::exchange(spare_, nullptr);
  transfer.request = &receive;
  transfer.from = from;
  transfer.counterpart = rts.transfer;
  transfer.bytes = receive.outcome.bytes;
  if (has_data) {
    receive.region.write(0, payload.first(transfer.bytes));
    transfer.state = State::received;
  } else if (kind != PacketKind::rts_with_rkey && local && on_arrival &&
             transfer.bytes == rts.bytes) {
    transfer.takes_head = true;
    peer->head_taker = transfer.number;
  } else if (kind != PacketKind::rts) {
    transfer.rkey = rts.rkey;
    if (local && rts.bytes <= most_head_bytes) peer->local->earn_blocks(rts.bytes);
  }
  if (!at_once || !on_arrival) return new_.push(transfer);
  transfer.peer = peer;
  choose(transfer);
  if (transfer.state != State::cts_due || step(transfer) != Step::parked)
    enter(transfer, transfer.state);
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
  if (packet.kind() == PacketKind::head) return take_head(packet);
  Transfer* const found = transfers_.find(packet.envelope.first);
  if (found == nullptr || found->from != packet.from) return;
  Transfer& transfer = *found;
  const PacketKind kind = packet.kind();
  if (kind == PacketKind::data) {
    if (transfer.state == State::receiving) take_data(transfer, packet.payload);
    return;
  }
  if (kind == PacketKind::copy_report) return take_report(transfer, packet);
  if (transfer.state > State::cancel_due) return;
  if (kind == PacketKind::copy_invitation) {
    if (transfer.moved != 0) transfer.peer->heads_to_skip = heads_skipped_after_loss;
    return take_invitation(transfer, packet);
  }
  const auto counterpart = packet.payload_as<std::uint64_t>();
  if (!counterpart) return;

  transfer.counterpart = *counterpart;
  if (kind == PacketKind::cts || kind == PacketKind::cts_after_head) {
    transfer.peer->heads_to_skip = kind == PacketKind::cts ? heads_skipped_after_loss : 0;
    if (kind == PacketKind::cts) transfer.moved = 0;
    transfer.bytes = std::min<std::size_t>(packet.envelope.second, transfer.request->region.bytes);
    if (transfer.moved < transfer.bytes) return enter(transfer, State::streaming);
  }
  transfer.request->outcome.cancelled = kind == PacketKind::cancel_ack;
  if (transfer.rkey && !transfer.pushes) return enter(transfer, State::sent);
  complete(transfer);
  end(transfer);
}

void Rendezvous::take_data(Transfer& transfer, std::span<const std::byte> payload) {
  if (payload.empty() || payload.size() > transfer.bytes - transfer.moved) return;
  transfer.request->region.write(transfer.moved, payload);
  transfer.moved += payload.size();
  // A head may be whole before its CTS has gone.
  if (transfer.moved < transfer.bytes || transfer.state != State::receiving) return;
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
      if (!tell(transfer, transfer.takes_head ? PacketKind::cts_after_head : PacketKind::cts,
                transfer.number, transfer.bytes))
        return Step::blocked;
      if (transfer.moved < transfer.bytes) return become(State::receiving, Step::parked);
      complete(transfer);
      return Step::finished;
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
    bytes = next_piece(transfer, transfer.bytes);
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
