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

struct Announcement {
  std::uint64_t bytes = 0;
  std::uint64_t transfer = 0;
  net::Window window;  // from a thread of this process: the address of its SharedCopy
};

// The receiver may have freed all communicators with the sender, and still has to answer.
struct Withdrawal {
  std::uint64_t transfer = 0;
  net::Card sender;
};

// Nothing for an arrival that is a whole message.
inline std::optional<Announcement> announcement_in(const Arrival& arrival) {
  if (arrival.kind == static_cast<std::uint8_t>(Packet::eager)) return {};
  Announcement announcement;
  std::memcpy(&announcement, arrival.payload().data(), sizeof announcement);
  return announcement;
}

// Lies in the sender's transfer, which ends only after the receiver has seen the last chunk done.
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
    announced,   // waits for the receiver
    cancelling,  // must ask for its announcement back
    helping,     // may claim chunks of the shared copy
    streaming,
    sent,  // must complete its request
    // The receiver's.
    matched,    // must choose how the data comes
    copying,    // claims chunks, then waits for those of the sender
    fetching,   // waits for the link
    clearing,   // must ask for a stream
    receiving,  // waits for packets
    received,   // must complete its request
    replying,   // must tell the sender
  };

  State state{};
  bool queued = false;
  Transfer* next = nullptr;
  std::uint64_t number = 0;
  Request* request = nullptr;
  Peer* peer = nullptr;
  net::Address from{};
  net::Contact canceller;         // keeps the card known until `peer` is set
  std::uint64_t counterpart = 0;  // its number at the other side
  std::optional<net::Window> window;
  std::size_t bytes = 0;
  std::size_t moved = 0;  // bytes streamed, or chunks that this side claimed
  Packet reply = Packet::done;
  SharedCopy copy;
};

// Called under the endpoint's lock.
class Rendezvous {
 public:
  explicit Rendezvous(Endpoint& endpoint) : endpoint_(endpoint) {}

  // Readies a send, and then sends its first packet: false if there is no room.
  void prepare(Request& send, Peer& peer);
  bool announce(Request& send, Peer& peer);
  void cancel(Request& send);
  const Peer* peer_of(const Request& send) const {
    return transfers_.at(send.extras->transfer).peer;
  }

  // After this, one call of accept() cannot fail.
  void make_room() {
    if (spare_ == nullptr) spare_ = &add(Transfer::State::matched);
  }
  bool involves(net::Address peer) const;

  // These only take note, so that a port may call them in the middle of its poll.
  void accept(Request& receive, net::Address from, Packet kind, const Announcement& announcement);
  void confirm_cancel(const Withdrawal& withdrawal);
  void handle(net::Address from, const net::Envelope& envelope, std::span<const std::byte> payload);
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
  Line<Transfer> new_;
  Transfer* spare_ = nullptr;
  std::list<std::uint64_t> open_cancels_;
};

}  // namespace mpix::core
