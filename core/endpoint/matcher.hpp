// Matches an endpoint's incoming messages with its receives, and keeps those that come early.
#pragma once

#include <atomic>

#include "core/endpoint/flow_control.hpp"
#include "core/endpoint/freed_contexts.hpp"
#include "core/endpoint/packets.hpp"
#include "core/endpoint/request_pool.hpp"

namespace mpix::core {

// Called under the endpoint's lock, except throttles().
class Matcher {
 public:
  explicit Matcher(Endpoint& endpoint) : endpoint_(endpoint) {}

  // ---- Receives ----

  // Takes a pending request with its key and region.
  [[gnu::always_inline]] void post(Request& receive) {
    if (!unexpected_.empty() && take_unexpected(receive)) return;
    posted_.add(receive);
    if (has_lost_peers_) [[unlikely]]
      fail_if_lost(receive);
  }
  // The same in two steps, for code that must not throw.
  bool can_post_plainly() const { return unexpected_.empty() && !has_lost_peers_; }
  [[gnu::always_inline]] void post_plainly(Request& receive) { posted_.add(receive); }
  // Completes the receive as cancelled, unless it has matched.
  void cancel(Request& receive);

  // The oldest unexpected message that a receive with this key would match. Without one, throws
  // if it could be waiting for a peer that is lost, or for a message that there is no memory for.
  UnexpectedMessage* probe(const Client& client, Key key);
  // Takes it out of the unexpected queue, for take().
  void claim(UnexpectedMessage& message) {
    unexpected_.remove(message);
    flow_.note_taken(message, unexpected_.bytes());
  }
  void take(Request& receive, UnexpectedMessage& message);
  // For a claimed message that no receive takes.
  void recycle(UnexpectedMessage& message) { unexpected_.recycle(message); }
  // Drops the eager messages in a freed communicator's contexts, also those still to come.
  void discard_messages(Context first) noexcept;
  const UnexpectedQueue& unexpected() const { return unexpected_; }

  void note_lost_peer() { has_lost_peers_ = true; }
  void fail_receives_from_lost_peers();

  // ---- Packets ----

  // Without its receive a long message is copied once more, and a head is lost.
  bool may_be_early(PacketKind kind, std::size_t bytes) const {
    return kind == PacketKind::rts || kind == PacketKind::rts_with_rkey_and_head ||
           (kind == PacketKind::eager && bytes >= threads::least_bulk_bytes && posted_.empty());
  }

  // Takes a message of few bytes if a plain receive waits for it, and otherwise changes nothing.
  [[gnu::always_inline]] bool deliver_quickly(const net::Envelope& envelope,
                                              std::span<const std::byte> payload) {
    if (envelope.kind != static_cast<std::uint8_t>(PacketKind::eager)) return false;
    const Key key(Context{envelope.first}, envelope.second);
    auto* receive = static_cast<Request*>(posted_.take_if(key, [&](const PostedReceive& posted) {
      const auto& request = static_cast<const Request&>(posted);
      return request.region.bytes >= payload.size() && request.region.layout == nullptr &&
             !request.detached && !request.wakes_task;
    }));
    if (receive == nullptr) [[unlikely]]
      return false;
    copy_few_bytes(receive->region.data, payload.data(), payload.size());
    receive->outcome.source = key.source();
    receive->outcome.tag = key.tag();
    receive->outcome.bytes = payload.size();
    receive->state.store(Request::State::complete, std::memory_order_release);
    return true;
  }
  // These two return false to decline the packet.
  bool on_eager(const Packet& packet);
  bool on_rts(const Packet& packet);
  void on_cancel(const Packet& packet);

  // ---- Flow control ----

  // Whether a packet has been declined since the last poll of all ports began.
  bool throttles() const { return throttles_.load(std::memory_order_relaxed); }
  void set_throttles(bool value) { throttles_.store(value, std::memory_order_relaxed); }
  // There was no memory for a packet of that sender's.
  void note_exhaustion(net::Address sender);
  // For a thread that waits in vain: lets in more from the senders that it may be waiting for.
  void grant_credit(const Need& need);
  // After a poll that found nothing in spite of that: fails the receives whose messages are behind
  // one that there is no memory for.
  void fail_starved_receives(const Need& need);

 private:
  struct Starvation {
    std::optional<net::Address> sender;  // nothing if it holds up several
    bool confirmed = false;              // by a poll of all ports that brought nothing
  };

  // Notes the sender and size in the status, and returns how many bytes fit.
  [[gnu::always_inline]] std::size_t note_match(Request& receive, Key key, std::size_t bytes) {
    receive.outcome.source = key.source();
    receive.outcome.tag = key.tag();
    if (bytes > receive.region.bytes) [[unlikely]]
      bytes = truncate(receive, bytes);
    return receive.outcome.bytes = bytes;
  }
  std::size_t truncate(Request& receive, std::size_t sent);
  [[gnu::always_inline]] inline void fill(Request& receive, Key key,
                                          std::span<const std::byte> payload);
  void accept(Request& receive, Key key, net::Address from, PacketKind kind,
              std::span<const std::byte> payload, bool on_arrival);
  bool take_unexpected(Request& receive);
  bool keep_unexpected(const Packet& packet);
  void fail_if_lost(Request& receive);
  Request* receive_awaiting(std::optional<net::Address> sender, const Need& need);
  bool awaits(net::Address sender, const Need& need);

  bool has_lost_peers_ = false;
  std::atomic<bool> throttles_{false};
  bool probed_in_vain_ = false;  // since the last grant_credit()
  PostedQueue posted_;
  UnexpectedQueue unexpected_;
  Endpoint& endpoint_;
  FlowControl flow_;
  std::optional<Starvation> starvation_;  // since the last grant_credit()
  FreedContexts freed_contexts_;
};

}  // namespace mpix::core
