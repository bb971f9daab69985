// The protocol for large and synchronous messages, whose data moves once a receive has matched.
//
// Between threads both sides copy straight from buffer to buffer. Otherwise the receiver fetches
// the data through the link, or, where that cannot be done, has it streamed in packets.
#pragma once

#include <atomic>
#include <list>
#include <unordered_map>

#include "core/endpoint/peer.hpp"

namespace mpix::core {

// Request to send.
struct Rts {
  std::uint64_t bytes = 0;
  std::uint64_t transfer = 0;
  net::RemoteKey rkey;  // from a thread of this process: the address of its SharedCopy
};

// It carries the sender's card: the receiver may have freed all communicators that held one.
struct CancelRequest {
  std::uint64_t transfer = 0;
  net::Card sender;
};

// Nothing for an eager message.
inline std::optional<Rts> rts_in(const UnexpectedMessage& message) {
  if (message.kind == static_cast<std::uint8_t>(PacketKind::eager)) return {};
  Rts rts;
  std::memcpy(&rts, message.payload().data(), sizeof rts);
  return rts;
}

// A copy that two threads make together. It lies in the sender's transfer, which ends only when
// the receiver has seen the last chunk copied and sent its ACK.
struct alignas(64) SharedCopy {
  Region from;
  Region into;
  std::size_t bytes = 0;
  std::size_t chunk = 0;
  std::atomic<std::size_t> claimed{0};  // in chunks
  std::atomic<std::size_t> copied{0};   // in bytes
};

// One side of one message. Packets and fetches change the state; step() acts on it.
struct Transfer {
  enum class State : std::uint8_t {
    // The sender's.
    rts_sent,    // waits for the receiver
    cancel_due,  // must ask the receiver to drop its RTS
    helping,     // may claim chunks of the shared copy
    streaming,
    sent,         // must withdraw its rkey
    withdrawing,  // completes its request once the peer can no longer reach the buffer
    // The receiver's.
    matched,    // must choose how the data comes
    copying,    // claims chunks, then waits for those of the sender
    fetching,   // waits for the link
    cts_due,    // must ask for a stream
    receiving,  // waits for packets
    received,   // must complete its request
    ack_due,    // must tell the sender
  };

  State state{};
  bool queued = false;
  Transfer* next = nullptr;
  std::uint64_t number = 0;
  Request* request = nullptr;
  Peer* peer = nullptr;
  net::Address from{};
  std::uint64_t counterpart = 0;  // its number at the other side
  std::optional<net::RemoteKey> rkey;
  std::size_t bytes = 0;
  std::size_t moved = 0;  // bytes streamed, or chunks that this side claimed
  SharedCopy copy;
};

// Called under the endpoint's lock.
class Rendezvous {
 public:
  explicit Rendezvous(Endpoint& endpoint) : endpoint_(endpoint) {}

  // Readies a send, and then sends its first packet: false if there is no room.
  void prepare(Request& send, Peer& peer);
  bool send_rts(Request& send, Peer& peer);
  void cancel(Request& send);
  const Peer* peer_of(const Request& send) const {
    return transfers_.at(send.extras->transfer).peer;
  }

  // After this, one call of accept() cannot fail.
  void make_room() {
    if (spare_ == nullptr) spare_ = &add(Transfer::State::matched);
  }
  bool involves(net::Address peer) const;

  // These send nothing, so they may be called in the middle of a poll.
  void accept(Request& receive, net::Address from, PacketKind kind, const Rts& rts);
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
  enum class Step : std::uint8_t { blocked, again, parked, finished };

  Transfer& add(Transfer::State state);
  void enter(Transfer& transfer, Transfer::State state);
  Step step(Transfer& transfer);
  Step choose(Transfer& transfer);
  Step copy_chunk(Transfer& transfer, SharedCopy& copy);
  Step stream(Transfer& transfer);
  void take_data(Transfer& transfer, std::span<const std::byte> payload);

  Endpoint& endpoint_;
  std::unordered_map<std::uint64_t, Transfer> transfers_;
  std::uint64_t numbered_ = 0;
  IntrusiveQueue<Transfer> new_;
  Transfer* spare_ = nullptr;
  std::list<std::uint64_t> open_cancels_;
};

}  // namespace mpix::core
