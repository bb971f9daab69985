// Sends what could not go at once: backlogs, the steps of rendezvous transfers, and replies.
#pragma once

#include <list>

#include "core/endpoint/peer.hpp"

namespace mpix::core {

// Called under the endpoint's lock.
class Sender {
 public:
  explicit Sender(Endpoint& endpoint) : endpoint_(endpoint) {}

  // Takes a pending request with its key and region. If it throws, the request is the caller's.
  void start(Request& send, Peer& peer, bool synchronous);
  // For packet handlers. The packet goes after the poll, in order with other replies to that peer.
  void queue_reply(net::Contact to, const net::Envelope& envelope,
                   std::span<const std::byte> payload);
  // The same, with a payload that the caller fills before the handler returns.
  std::span<std::byte> queue_reply(net::Contact to, const net::Envelope& envelope,
                                   std::size_t bytes);
  // For replies that were made ahead, since this cannot fail.
  void queue_replies(std::list<Reply>& replies) {
    new_replies_.splice(new_replies_.end(), replies);
  }
  // The peer has something to send, or has been lost.
  void schedule(Peer& peer);

  bool idle() const { return scheduled_.empty() && new_replies_.empty(); }
  // Sends a bounded amount to each peer, and says whether anything went.
  bool advance();

  // Of a pending send.
  const Peer* destination_of(const Request& send) const;

 private:
  void route_replies();
  bool advance(Peer& peer);
  bool send_replies(Peer& peer);
  bool send_backlog(Peer& peer);
  void give_up(Peer& peer);

  IntrusiveQueue<Peer> scheduled_;
  std::list<Reply> new_replies_;  // their peers may have no links yet
  Endpoint& endpoint_;
  std::list<Reply> spare_replies_;  // with their memory
};

}  // namespace mpix::core
