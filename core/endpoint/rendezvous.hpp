// The protocol for large and synchronous messages, whose data moves once a receive has matched.
//
// A synchronous message that fits a packet travels in its RTS. Between threads, a larger one is
// copied from buffer to buffer (shared_copy.hpp). Otherwise the receiver fetches the data through
// the link, or, where that cannot be done, has it streamed in packets.
//
// On a node, the head of a message follows its RTS unasked, which hides the wait for the answer. It
// may be the whole message. A receiver that had no receive posted drops it, and gets all anew.
#pragma once

#include <list>

#include "core/endpoint/peer.hpp"
#include "core/endpoint/transfer.hpp"

namespace mpix::core {

// Request to send.
struct Rts {
  std::uint64_t bytes = 0;
  std::uint64_t transfer = 0;
  net::RemoteKey rkey;  // from a thread of this process: the key of a SharedCopy
};

// It carries the sender's card: the receiver may have freed all communicators that held one.
struct CancelRequest {
  std::uint64_t transfer = 0;
  net::Card sender;
};

// Nothing for an eager message, or a payload of the wrong size.
inline std::optional<Rts> rts_in(PacketKind kind, std::span<const std::byte> payload) {
  Rts rts;
  if (kind == PacketKind::rts_with_data) {
    if (payload.size() < sizeof rts.transfer) return {};
    rts.bytes = payload.size() - sizeof rts.transfer;
    std::memcpy(&rts.transfer, payload.data() + rts.bytes, sizeof rts.transfer);
    return rts;
  }
  if (kind == PacketKind::eager || payload.size() != sizeof rts) return {};
  std::memcpy(&rts, payload.data(), sizeof rts);
  return rts;
}
inline std::optional<Rts> rts_in(const UnexpectedMessage& message) {
  return rts_in(static_cast<PacketKind>(message.kind), message.payload());
}

// Called under the endpoint's lock.
class Rendezvous {
 public:
  explicit Rendezvous(Endpoint& endpoint) : endpoint_(endpoint) {}

  // Readies a send, and then sends its first packet: false if there is no room.
  void prepare(Request& send, Peer& peer);
  bool send_rts(Request& send, Peer& peer);
  void cancel(Request& send);
  const Peer* peer_of(const Request& send) const { return transfers_.find(send.transfer())->peer; }

  // After this, one call of accept() cannot fail.
  void make_room() {
    if (spare_ == nullptr) spare_ = &transfers_.add(Transfer::State::matched);
  }
  bool involves(net::Address peer) const;

  // These may be called in the middle of a poll. `on_arrival`: the RTS has only just been read.
  void accept(Request& receive, net::Address from, PacketKind kind, const Rts& rts,
              std::span<const std::byte> payload, bool on_arrival);
  void handle(const Packet& packet);
  void fetched(void* cookie, bool succeeded);

  // Hands new transfers to their peers.
  bool has_new() const { return !new_.empty(); }
  void route_new();
  // Steps a peer's transfers until one must wait, and says whether any moved.
  bool advance(Peer& peer);
  void abandon(Peer& peer);
  // Ends the cancels that no peer is left to answer, and says whether others are still open.
  bool settle_cancels();

 private:
  enum class Step : std::uint8_t {
    blocked,   // so are all behind it
    deferred,  // others go first, and it comes again in the next poll
    again,
    parked,
    finished,
  };

  void enter(Transfer& transfer, Transfer::State state);
  void complete(Transfer& transfer);
  void end(Transfer& transfer);
  Step step(Transfer& transfer);
  Step choose(Transfer& transfer);
  Step stream(Transfer& transfer);
  bool wants_head(Transfer& transfer) const;
  void send_head(Transfer& transfer);
  void take_head(const Packet& packet);
  void take_data(Transfer& transfer, std::span<const std::byte> payload);

  template <class Value>
  static bool send_value(Peer& peer, const net::Envelope& envelope, const Value& value) {
    return peer.emit(envelope, sizeof value, [&](std::span<std::byte> payload) {
      std::memcpy(payload.data(), &value, sizeof value);
    });
  }
  template <class Value>
  static bool tell(const Transfer& transfer, PacketKind kind, const Value& value,
                   std::uint64_t second = 0) {
    return send_value(*transfer.peer,
                      {transfer.counterpart, second, static_cast<std::uint8_t>(kind)}, value);
  }

  // These are in rendezvous_in_process.cpp.
  void offer_copy(Transfer& transfer);
  Step accept_copy(Transfer& transfer);
  void take_invitation(Transfer& transfer, const Packet& packet);
  void take_report(Transfer& transfer, const Packet& packet);
  Step share(Transfer& transfer);
  bool report(Transfer& transfer);
  Step await_report(Transfer& transfer);
  void complete_if_copied(Transfer& transfer);

  Endpoint& endpoint_;
  TransferTable transfers_;
  std::uint32_t open_pushes_ = 0;  // its shared copies as a sender
  std::uint32_t pushed_chunks_ = 0;
  IntrusiveQueue<Transfer> new_;
  Transfer* spare_ = nullptr;
  std::list<std::uint64_t> open_cancels_;
};

}  // namespace mpix::core
