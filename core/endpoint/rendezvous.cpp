// The steps of a transfer.
#include "core/endpoint/rendezvous.hpp"

#include <algorithm>
#include <utility>

#include "core/endpoint/endpoint.hpp"
#include "threads/bulk_copy.hpp"

namespace mpix::core {
namespace {

using State = Transfer::State;

// A chunk is large beside the cost of claiming it, and short enough to hold the lock for.
constexpr std::size_t least_chunk = 8 * 1024;
constexpr std::size_t most_chunk = 256 * 1024;
constexpr int steps_per_poll = 16;
constexpr int cancels_per_poll = 16;

template <class Value>
bool send_value(Peer& peer, const net::Envelope& envelope, const Value& value) {
  return peer.emit(envelope, sizeof value, [&](std::span<std::byte> payload) {
    std::memcpy(payload.data(), &value, sizeof value);
  });
}

bool tell(const Transfer& transfer, PacketKind kind, std::uint64_t second = 0) {
  return send_value(*transfer.peer, {transfer.counterpart, second, static_cast<std::uint8_t>(kind)},
                    transfer.number);
}

// Whether the data lies in runs shorter than a cache line. Another core that reads or writes those
// in place takes a whole line for each, which costs more than packing them does.
bool is_sparse(const Region& region) {
  if (region.layout == nullptr) return false;
  const Piece* piece = region.layout->layout();
  while (piece != nullptr && piece->children != nullptr) piece = piece->children;
  return (piece != nullptr ? piece->unit : region.layout->size()) < threads::cache_line;
}

SharedCopy& senders_copy(const Transfer& receiver) {
  return *reinterpret_cast<SharedCopy*>(receiver.rkey->address);
}

}  // namespace

Transfer& Rendezvous::add(State state) {
  Transfer& transfer = transfers_[++numbered_];
  transfer.number = numbered_;
  transfer.state = state;
  return transfer;
}

void Rendezvous::enter(Transfer& transfer, State state) {
  transfer.state = state;
  if (std::exchange(transfer.queued, true)) return;
  transfer.peer->transfers.push(transfer);
  endpoint_.sender().schedule(*transfer.peer);
}

void Rendezvous::prepare(Request& send, Peer& peer) {
  RequestExtras& extras = send.extend();
  Transfer& transfer = add(State::rts_sent);
  transfer.request = &send;
  transfer.peer = &peer;
  transfer.from = peer.contact->address;
  extras.transfer = transfer.number;
  if (peer.is_in_process() && !is_sparse(send.region)) {
    transfer.copy.from = send.region;
    transfer.rkey = {reinterpret_cast<std::uintptr_t>(&transfer.copy)};
  } else if (send.region.layout == nullptr && send.region.bytes >= peer.eager_below) {
    transfer.rkey = peer.link->expose({send.region.data, send.region.bytes});
  }
}

bool Rendezvous::send_rts(Request& send, Peer& peer) {
  const Transfer& transfer = transfers_.at(send.extras->transfer);
  return send_value(
      peer, envelope_of(send.key, transfer.rkey ? PacketKind::rts_with_rkey : PacketKind::rts),
      Rts{send.region.bytes, transfer.number, transfer.rkey.value_or(net::RemoteKey{})});
}

void Rendezvous::cancel(Request& send) {
  Transfer& transfer = transfers_.at(send.extras->transfer);
  if (transfer.state != State::rts_sent) return;
  open_cancels_.push_back(transfer.number);
  enter(transfer, State::cancel_due);
}

bool Rendezvous::settle_cancels() {
  // Those that stay open go to the back, so a poll looks at a few of them at most.
  for (int still_open = 0; still_open < cancels_per_poll && !open_cancels_.empty();) {
    const auto found = transfers_.find(open_cancels_.front());
    if (found == transfers_.end()) {
      open_cancels_.pop_front();
      continue;
    }
    Transfer& transfer = found->second;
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

void Rendezvous::accept(Request& receive, net::Address from, PacketKind kind, const Rts& rts) {
  make_room();
  Transfer& transfer = *std::exchange(spare_, nullptr);
  transfer.request = &receive;
  transfer.from = from;
  transfer.counterpart = rts.transfer;
  transfer.bytes = receive.outcome.bytes;
  if (kind == PacketKind::rts_with_rkey) transfer.rkey = rts.rkey;
  new_.push(transfer);
}

bool Rendezvous::involves(net::Address peer) const {
  return std::ranges::any_of(transfers_,
                             [&](const auto& each) { return each.second.from == peer; });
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
  const auto found = transfers_.find(packet.envelope.first);
  if (found == transfers_.end() || found->second.from != packet.from) return;
  Transfer& transfer = found->second;
  const PacketKind kind = packet.kind();
  if (kind == PacketKind::data) return take_data(transfer, packet.payload);
  const auto counterpart = packet.payload_as<std::uint64_t>();
  if (transfer.state > State::helping || !counterpart) return;

  transfer.counterpart = *counterpart;
  if (kind == PacketKind::cts) {
    transfer.bytes = std::min<std::size_t>(packet.envelope.second, transfer.request->region.bytes);
    enter(transfer, State::streaming);
  } else if (kind == PacketKind::copy_help) {
    enter(transfer, State::helping);
  } else {
    transfer.request->outcome.cancelled = kind == PacketKind::cancel_ack;
    enter(transfer, State::sent);
  }
}

void Rendezvous::take_data(Transfer& transfer, std::span<const std::byte> payload) {
  if (transfer.state != State::receiving || payload.size() > transfer.bytes - transfer.moved)
    return;
  transfer.request->region.write(transfer.moved, payload);
  transfer.moved += payload.size();
  if (transfer.moved < transfer.bytes) return;
  endpoint_.requests().complete(*transfer.request);
  transfers_.erase(transfer.number);
}

void Rendezvous::fetched(void* cookie, bool succeeded) {
  enter(*static_cast<Transfer*>(cookie), succeeded ? State::received : State::cts_due);
}

bool Rendezvous::advance(Peer& peer) {
  int steps = 0;
  for (; steps < steps_per_poll && !peer.transfers.empty(); ++steps) {
    Transfer& transfer = peer.transfers.front();
    const Step result = step(transfer);
    if (result == Step::blocked) break;
    if (result == Step::again) continue;
    peer.transfers.pop();
    transfer.queued = false;
    if (result == Step::finished) transfers_.erase(transfer.number);
  }
  return steps > 0;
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
    case State::helping:
      if (copy_chunk(transfer, transfer.copy) == Step::again) return Step::again;
      peer.local->wake_peer();
      return become(State::rts_sent, Step::parked);
    case State::streaming: return stream(transfer);
    case State::sent:
      if (transfer.rkey && !peer.is_in_process()) peer.link->withdraw(*transfer.rkey);
      return become(State::withdrawing, Step::again);
    case State::withdrawing:
      if (transfer.rkey && !peer.link->is_withdrawn(*transfer.rkey)) return Step::blocked;
      endpoint_.requests().complete(*transfer.request);
      return Step::finished;
    case State::matched: return choose(transfer);
    case State::copying: {
      SharedCopy& copy = senders_copy(transfer);
      if (copy_chunk(transfer, copy) == Step::again) return Step::again;
      if (copy.copied.load(std::memory_order_acquire) < copy.bytes) return Step::blocked;
      return become(State::received, Step::again);
    }
    case State::cts_due:
      if (!tell(transfer, PacketKind::cts, transfer.bytes)) return Step::blocked;
      return become(State::receiving, Step::parked);
    case State::received:
      endpoint_.requests().complete(*std::exchange(transfer.request, nullptr));
      transfer.state = State::ack_due;
      // The caller may not poll again for a long time, so the reply goes now if it can.
      return tell(transfer, PacketKind::ack) ? Step::finished : Step::again;
    case State::ack_due: return tell(transfer, PacketKind::ack) ? Step::finished : Step::blocked;
    default: return Step::parked;
  }
}

Rendezvous::Step Rendezvous::choose(Transfer& transfer) {
  const Region& into = transfer.request->region;
  if (transfer.bytes == 0) {
    transfer.state = State::received;
  } else if (transfer.rkey && transfer.peer->is_in_process()) {
    SharedCopy& copy = senders_copy(transfer);
    copy.into = into;
    copy.bytes = transfer.bytes;
    copy.chunk = std::clamp(std::bit_ceil(copy.bytes) / 2, least_chunk, most_chunk);
    // Sending the packet makes those fields visible to the sender. Without room for it, the
    // receiver copies alone.
    if (copy.bytes > copy.chunk && !is_sparse(into)) tell(transfer, PacketKind::copy_help);
    transfer.state = State::copying;
  } else if (transfer.rkey && into.layout == nullptr &&
             transfer.peer->link->fetch(*transfer.rkey, {into.data, transfer.bytes}, &transfer)) {
    transfer.state = State::fetching;
    return Step::parked;
  } else {
    transfer.state = State::cts_due;
  }
  return Step::again;
}

// The two sides work from opposite ends of the message. An endpoint takes the same end whether it
// sends or receives, so in an exchange each core copies the half that is already in its cache.
Rendezvous::Step Rendezvous::copy_chunk(Transfer& transfer, SharedCopy& copy) {
  const std::size_t chunks = (copy.bytes + copy.chunk - 1) / copy.chunk;
  if (copy.claimed.load(std::memory_order_relaxed) >= chunks ||
      copy.claimed.fetch_add(1, std::memory_order_relaxed) >= chunks) {
    return Step::blocked;
  }
  const net::Address own = endpoint_.card().address;
  const bool from_front = own != transfer.from ? own < transfer.from : &copy == &transfer.copy;
  const std::size_t taken = transfer.moved++;
  const std::size_t offset = (from_front ? taken : chunks - 1 - taken) * copy.chunk;
  const std::size_t bytes = std::min(copy.chunk, copy.bytes - offset);
  if (copy.from.layout == nullptr && copy.into.layout == nullptr) {
    threads::bulk_copy(copy.into.data + offset, copy.from.data + offset, bytes);
  } else {
    core::copy(copy.from.buffer(), copy.into.buffer(), offset, bytes);
  }
  copy.copied.fetch_add(bytes, std::memory_order_release);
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
  std::erase_if(transfers_, [&](const auto& entry) {
    const Transfer& transfer = entry.second;
    if (transfer.peer != &peer) return false;
    if (transfer.state <= State::sent && transfer.rkey) peer.link->withdraw(*transfer.rkey);
    if (transfer.request != nullptr) endpoint_.fail_for(peer, *transfer.request);
    return true;
  });
}

}  // namespace mpix::core
