// Matching off the inlined path: larger and unexpected messages, probes and cancels.
#include "core/endpoint/matcher.hpp"

#include <chrono>

#include "core/endpoint/endpoint.hpp"

namespace mpix::core {

inline void Matcher::fill(Request& receive, Key key, std::span<const std::byte> payload) {
  receive.region.write(0, payload.first(note_match(receive, key, payload.size())));
  endpoint_.requests().complete(receive);
}

std::size_t Matcher::truncate(Request& receive, std::size_t sent) {
  endpoint_.requests().set_error(receive, [&] {
    return Error(
        MPI_ERR_TRUNCATE,
        fmt::format("a message of {} bytes from rank {} was truncated: the receive buffer holds {}",
                    sent, receive.outcome.source, receive.region.bytes));
  });
  return receive.region.bytes;
}

void Matcher::accept(Request& receive, Key key, net::Address from, PacketKind kind,
                     std::span<const std::byte> payload, bool on_arrival) {
  const Rts rts = *rts_in(kind, payload);
  note_match(receive, key, rts.bytes);
  endpoint_.rendezvous().accept(receive, from, kind, rts, payload, on_arrival);
}

void Matcher::take(Request& receive, UnexpectedMessage& message) {
  const auto kind = static_cast<PacketKind>(message.kind);
  if (kind == PacketKind::eager) {
    fill(receive, message.key, message.payload());
  } else {
    accept(receive, message.key, message.from, kind, message.payload(), false);
    endpoint_.after_work();
  }
  unexpected_.recycle(message);
}

bool Matcher::take_unexpected(Request& receive) {
  UnexpectedMessage* message = nullptr;
  try {
    message = unexpected_.find(receive.key);
    if (message == nullptr) return false;
    if (message->kind != static_cast<std::uint8_t>(PacketKind::eager))
      endpoint_.rendezvous().make_room();
  } catch (...) {
    endpoint_.requests().discard(receive);
    throw;
  }
  claim(*message);
  take(receive, *message);
  return true;
}

UnexpectedMessage* Matcher::probe(const Client& client, Key key) {
  if (UnexpectedMessage* message = unexpected_.find(key)) return message;
  if (const Peer* lost = endpoint_.peers().lost_peer_of(client, key.source())) throw lost->loss();
  if (!throttles()) return nullptr;
  probed_in_vain_ = true;
  if (starvation_ && starvation_->confirmed) {
    const auto sender = std::exchange(starvation_, std::nullopt)->sender;
    if (!sender || client.awaits(key.source(), *sender)) throw out_of_memory();
  }
  return nullptr;
}

void Matcher::cancel(Request& receive) {
  if (!posted_.remove(receive)) return;
  receive.outcome.cancelled = true;
  endpoint_.requests().complete(receive);
}

bool Matcher::on_eager(const Packet& packet) {
  auto* receive = static_cast<Request*>(posted_.take(packet.key()));
  if (receive == nullptr)
    return freed_contexts_.contains(packet.key().context) || keep_unexpected(packet);
  fill(*receive, packet.key(), packet.payload);
  return true;
}

// An RTS is kept even in a freed context, since its sender may still cancel it.
bool Matcher::on_rts(const Packet& packet) {
  if (!rts_in(packet.kind(), packet.payload)) return true;
  endpoint_.rendezvous().make_room();
  auto* receive = static_cast<Request*>(posted_.take(packet.key()));
  if (receive == nullptr) return keep_unexpected(packet);
  accept(*receive, packet.key(), packet.from, packet.kind(), packet.payload, true);
  return true;
}

bool Matcher::keep_unexpected(const Packet& packet) {
  // Two retired endpoints that declined each other's packets would never drain.
  const bool open = flow_.is_open(unexpected_.bytes()) || endpoint_.clients().retired();
  if (!open && !flow_.admits(packet.from, std::chrono::steady_clock::now())) return false;
  UnexpectedMessage& message =
      unexpected_.add(packet.key(), packet.from, packet.envelope.kind, packet.payload);
  if (!open) flow_.note_admitted(message);
  starvation_.reset();
  return true;
}

void Matcher::on_cancel(const Packet& packet) {
  const auto request = packet.payload_as<CancelRequest>();
  if (!request || request->sender.address != packet.from || packet.key().has_wildcard()) return;
  const auto is_it = [&](const KeyedItem* item) {
    const auto* message = static_cast<const UnexpectedMessage*>(item);
    const auto rts = rts_in(*message);
    return rts && rts->transfer == request->transfer && message->from == packet.from;
  };
  // Programs cancel their oldest sends first, or their newest, so the search comes from both ends.
  KeyedItem* front = unexpected_.chain_of(packet.key());
  for (KeyedItem* back = front; front != nullptr; front = front->next) {
    back = back->previous;
    KeyedItem* const found = is_it(front) ? front : is_it(back) ? back : nullptr;
    if (found == nullptr) continue;
    endpoint_.sender().queue_reply(
        remember_card(request->sender),
        {request->transfer, 0, static_cast<std::uint8_t>(PacketKind::cancel_ack)},
        std::as_bytes(std::span(&request->transfer, 1)));
    claim(static_cast<UnexpectedMessage&>(*found));
    return recycle(static_cast<UnexpectedMessage&>(*found));
  }
}

void Matcher::discard_messages(Context first) noexcept try {
  freed_contexts_.add(first);
  for (std::uint64_t i = 0; i < context_kinds && !unexpected_.empty(); ++i) {
    for (UnexpectedMessage* message : unexpected_.all_in(first + i)) {
      if (message->kind != static_cast<std::uint8_t>(PacketKind::eager)) continue;
      claim(*message);
      unexpected_.recycle(*message);
    }
  }
} catch (const std::bad_alloc&) {
  // The messages then go with the endpoint.
}

// Without a sender, any receive that is needed.
Request* Matcher::receive_awaiting(std::optional<net::Address> sender, const Need& need) {
  return static_cast<Request*>(posted_.find_if([&](const KeyedItem& item) {
    const auto& receive = static_cast<const Request&>(item);
    return (need.scope != Need::one_request || &receive == need.request || receive.wakes_task) &&
           (!sender || receive.client->awaits(receive.key.source(), *sender));
  }));
}

// Whether an operation that is under way may need a packet from that sender.
bool Matcher::awaits(net::Address sender, const Need& need) {
  if (need.scope == Need::every_sender || probed_in_vain_) return true;
  // All peers without a ring of their own are behind the packet that blocks the inbox.
  if (endpoint_.ports().local->inbox_is_blocked_by(sender)) return true;
  const Peer* peer = endpoint_.peers().find(sender);
  return (peer != nullptr && peer->listed) || endpoint_.rendezvous().involves(sender) ||
         receive_awaiting(sender, need) != nullptr;
}

void Matcher::grant_credit(const Need& need) {
  flow_.grant_credit(std::chrono::steady_clock::now(),
                     [&](net::Address sender) { return awaits(sender, need); });
  probed_in_vain_ = false;
  starvation_.reset();
}

void Matcher::note_exhaustion(net::Address sender) {
  flow_.release_reserve();
  if (!starvation_) starvation_ = {sender};
  if (starvation_->sender != sender || endpoint_.ports().local->inbox_is_blocked_by(sender))
    starvation_->sender.reset();
}

void Matcher::fail_starved_receives(const Need& need) {
  if (!starvation_) return;
  starvation_->confirmed = true;
  const auto sender = starvation_->sender;
  while (Request* found = receive_awaiting(sender, sender ? Need{} : need)) {
    Request& receive = *found;
    posted_.remove(receive);
    endpoint_.requests().set_error(receive, [&] {
      return Error(
          MPI_ERR_NO_MEM,
          fmt::format("out of memory: {} MiB of messages wait unreceived, and the one for this "
                      "receive is behind more",
                      unexpected_.bytes() >> 20));
    });
    endpoint_.requests().complete(receive);
    endpoint_.doorbell().ring();
  }
}

void Matcher::fail_receives_from_lost_peers() {
  for (KeyedItem* receive : posted_.all()) fail_if_lost(static_cast<Request&>(*receive));
}

void Matcher::fail_if_lost(Request& receive) {
  const Peer* lost = endpoint_.peers().lost_peer_of(*receive.client, receive.key.source());
  if (lost == nullptr) return;
  posted_.remove(receive);
  endpoint_.fail_for(*lost, receive);
}

}  // namespace mpix::core
