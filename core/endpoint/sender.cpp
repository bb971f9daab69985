// Works through the peers that have something to send.
#include "core/endpoint/sender.hpp"

#include <algorithm>

#include "core/endpoint/endpoint.hpp"

namespace mpix::core {
namespace {

constexpr int backlog_per_poll = 256;
constexpr std::size_t most_spare_replies = 32;

}  // namespace

void Sender::schedule(Peer& peer) {
  if (std::exchange(peer.listed, true)) return;
  scheduled_.push(peer);
  endpoint_.pending().set(PendingWork::sends, true);
}

void Sender::start(Request& send, Peer& peer, bool synchronous) {
  send.set_transfer(0);
  if (peer.lost()) return endpoint_.fail_for(peer, send);
  ++peer.messages;
  peer.bytes += send.region.bytes;
  if (synchronous || send.region.bytes >= peer.eager_below) {
    try {
      endpoint_.rendezvous().prepare(send, peer);
      if (peer.backlog.empty() && endpoint_.rendezvous().send_rts(send, peer)) return;
    } catch (const std::bad_alloc&) {
      // If it has been prepared, the backlog will send its RTS.
      if (!send.is_rendezvous()) throw;
    }
  }
  peer.backlog.push(send);
  schedule(peer);
}

void Sender::queue_reply(net::Contact to, const net::Envelope& envelope,
                         std::span<const std::byte> payload) {
  std::ranges::copy(payload, queue_reply(std::move(to), envelope, payload.size()).begin());
}

std::span<std::byte> Sender::queue_reply(net::Contact to, const net::Envelope& envelope,
                                         std::size_t bytes) {
  Reply& reply = spare_replies_.empty() ? spare_replies_.emplace_back() : spare_replies_.front();
  reply.payload.resize(bytes);
  reply.to = std::move(to);
  reply.envelope = envelope;
  new_replies_.splice(new_replies_.end(), spare_replies_, spare_replies_.begin());
  return reply.payload;
}

bool Sender::send_replies(Peer& peer) {
  const std::size_t before = peer.replies.size();
  while (!peer.replies.empty()) {
    Reply& reply = peer.replies.front();
    const std::size_t bytes = reply.payload.size();
    if (!peer.emit(reply.envelope, bytes_at(reply.payload.data(), bytes), 0, bytes)) break;
    reply.to.reset();
    spare_replies_.splice(spare_replies_.begin(), peer.replies, peer.replies.begin());
    if (spare_replies_.size() > most_spare_replies) spare_replies_.pop_back();
  }
  return peer.replies.size() != before;
}

void Sender::route_replies() try {
  while (!new_replies_.empty()) {
    Peer& peer = endpoint_.peers().get(new_replies_.front().to);
    peer.replies.splice(peer.replies.end(), new_replies_, new_replies_.begin());
    schedule(peer);
  }
} catch (const std::bad_alloc&) {
  // The next poll tries again.
}

bool Sender::advance() {
  Rendezvous& rendezvous = endpoint_.rendezvous();
  if (rendezvous.has_new()) rendezvous.route_new();
  if (!new_replies_.empty()) route_replies();
  bool worked = false;
  for (auto peers = std::exchange(scheduled_, {}); !peers.empty();) {
    Peer& peer = peers.front();
    peers.pop();
    bool interrupted = false;
    try {
      worked |= advance(peer);
    } catch (const std::bad_alloc&) {
      // The step that failed has changed nothing, and the next poll tries it again.
      interrupted = true;
    }
    peer.listed =
        interrupted || !peer.backlog.empty() || !peer.transfers.empty() || !peer.replies.empty();
    if (peer.listed) scheduled_.push(peer);
  }
  endpoint_.pending().set(PendingWork::sends, !idle() || rendezvous.has_new());
  return worked;
}

bool Sender::advance(Peer& peer) {
  if (peer.lost()) {
    give_up(peer);
    return true;
  }
  // The backlog goes last: it may be endless, while the peer waits for an answer.
  bool worked = send_replies(peer);
  worked |= endpoint_.rendezvous().advance(peer);
  return send_backlog(peer) || worked;
}

bool Sender::send_backlog(Peer& peer) {
  int sent = 0;
  for (; sent < backlog_per_poll && !peer.backlog.empty(); ++sent) {
    Request& send = peer.backlog.front();
    if (send.is_rendezvous() ? !endpoint_.rendezvous().send_rts(send, peer)
                             : !peer.emit(envelope_of(send.key, PacketKind::eager), send.region, 0,
                                          send.region.bytes)) {
      break;
    }
    peer.backlog.pop();
    if (!send.is_rendezvous()) endpoint_.requests().complete(send);
  }
  return sent > 0;
}

void Sender::give_up(Peer& peer) {
  peer.replies.clear();
  while (!peer.backlog.empty()) {
    Request& send = peer.backlog.front();
    peer.backlog.pop();
    if (!send.is_rendezvous()) endpoint_.fail_for(peer, send);
  }
  endpoint_.rendezvous().abandon(peer);
  endpoint_.matcher().fail_receives_from_lost_peers();
  for (const auto& entry : endpoint_.listeners().all()) entry.second->lose(peer);
}

const Peer* Sender::destination_of(const Request& send) const {
  if (send.is_rendezvous()) return endpoint_.rendezvous().peer_of(send);
  for (const Peer& peer : scheduled_) {
    for (const Request& waiting : peer.backlog) {
      if (&waiting == &send) return &peer;
    }
  }
  return nullptr;
}

}  // namespace mpix::core
