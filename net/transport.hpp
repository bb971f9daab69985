// The interface that every transport offers: reliable, ordered packets between two endpoints,
// a way to pull a large buffer without packets, and optionally one-sided access to windows.
//
// A Transport belongs to a process, a Port to an endpoint, a Link to an endpoint and one peer.
// Calls on a port and its links are made under that endpoint's lock, by any thread, and never
// block. The exceptions are marked.
//
// Any call but commit() and withdraw() may throw std::bad_alloc. Nothing is then lost or repeated,
// and the call may be made again. A poll that throws may have done some work.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <unordered_set>
#include <vector>

#include "net/card.hpp"

namespace mpix::threads {
class Doorbell;
}

namespace mpix::net {

// The environment refused something. The text names the call and, if one is known, the limit.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Travels with each packet. Its meaning is the caller's.
struct Envelope {
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  std::uint8_t kind = 0;  // below 128
};

// Lets one peer fetch from a buffer, as UCX's rkey does. It travels inside a packet.
struct RemoteKey {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

// Lets any peer of an endpoint reach one of its windows. Plain bytes, which may be sent to peers.
// While that endpoint has failed over to another adapter, its links answer Started::use_packets.
struct WindowKey {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
  std::uint64_t rail = 0;  // zero: no window, so a default key always means packets
};

// Keeps a window open to peers. It may outlive its port. Destroying it may block, so no endpoint's
// lock may be held; after that, no peer's access can land.
class Registration {
 public:
  virtual ~Registration() = default;
  virtual WindowKey key() const = 0;
};

// What has become of a one-sided operation when the call returns.
enum class Started : std::uint8_t {
  done,         // it is complete, and no poll will report it
  posted,       // a later poll reports its end; the local buffer is in use until then
  retry,        // no room, and nothing was done: try again after a poll
  use_packets,  // nothing was done; a later call may find that RDMA has become possible
};

// The cookie of a posted one-sided operation. It may serve many at once, and outlives them.
class Completion {
 public:
  // Called once for each operation, in any order, by a poll and so under the endpoint's lock. It
  // must not call into any port or link. After a failure, any part of the data may have moved, but
  // no more of it can, so the caller may repeat the operation in packets. All of a link's
  // operations end before Receiver::lost() is called for its peer.
  virtual void complete(bool succeeded) noexcept = 0;

 protected:
  ~Completion() = default;
};

// Takes what a port's poll finds. It does not call back into any port or link, except that lost()
// may ask for that peer's link, and deliver() may send on a local link that has room of its own.
class Receiver {
 public:
  // The payload is valid only during the call. False declines the packet: the port keeps it, with
  // all that follow from that peer, and offers it again in every later poll. Meanwhile the port
  // needs a poll, its memory stays bounded, and the sender comes to find no room. A declined packet
  // is not work. Does not throw.
  virtual bool deliver(Address from, const Envelope& envelope,
                       std::span<const std::byte> payload) = 0;
  // Whether a packet that follows others is better left to the next poll. Those may have ended a
  // wait, and the program may be about to post the receive for this one.
  virtual bool may_be_early(const Envelope& /*envelope*/, std::size_t /*bytes*/) const {
    return false;
  }
  // Ends a fetch. After a failed one the caller gets the data in packets.
  virtual void fetched(void* cookie, bool succeeded) = 0;
  // The peer cannot be reached any more; its link drops all that follows. Fetches from that
  // peer have ended before this call, and what came from it has been delivered.
  virtual void lost(Address peer, const std::string& reason) = 0;

 protected:
  ~Receiver() = default;
};

class Link {
 public:
  // Every link carries this much in a packet, so programs see one eager limit everywhere.
  static constexpr std::size_t least_max_payload = 8192;

  explicit Link(std::size_t max_payload) : max_payload_(max_payload) {}
  virtual ~Link() = default;

  std::size_t max_payload() const { return max_payload_; }

  // Room for one packet's payload, or null: try again after a poll. The caller fills it and
  // commits before any other call on the port. From then on, delivery is the transport's duty.
  virtual std::byte* reserve(std::size_t bytes) = 0;
  virtual void commit(const Envelope& envelope) = 0;

  // Sends the start of `data` as packets that all have this envelope and sizes of the link's
  // choice, and returns how many bytes that took. Zero: try again after a poll.
  virtual std::size_t send_burst(const Envelope& envelope, std::span<const std::byte> data) {
    const std::size_t bytes = std::min(data.size(), max_payload_);
    std::byte* const payload = reserve(bytes);
    if (payload == nullptr) return 0;
    std::copy_n(data.data(), bytes, payload);
    commit(envelope);
    return bytes;
  }

  // Whether the peer has closed, and all that it sent has been delivered. The first call may only
  // start to find out.
  virtual bool peer_gone() = 0;

  // Lets the peer fetch from the buffer until it is withdrawn. Nothing: use packets.
  virtual std::optional<RemoteKey> expose(std::span<const std::byte> /*buffer*/) { return {}; }
  virtual void withdraw(const RemoteKey& /*rkey*/) {}
  // Whether a withdrawal has taken effect. If not, ask again after a poll.
  virtual bool is_withdrawn(const RemoteKey& /*rkey*/) const { return true; }

  // Starts to fill `into` from the start of the peer's rkey; a later poll reports the end.
  // False: use packets.
  virtual bool fetch(const RemoteKey& /*rkey*/, std::span<std::byte> /*into*/, void* /*cookie*/) {
    return false;
  }

  // One-sided access to the peer's window, `offset` bytes from its start. The caller has checked
  // the range. The local buffer is ordinary memory. Operations are ordered neither with each other
  // nor with packets. A write that has succeeded will land, but only a flush proves that it has.
  virtual Started write(const WindowKey& /*window*/, std::uint64_t /*offset*/,
                        std::span<const std::byte> /*from*/, Completion& /*cookie*/) {
    return Started::use_packets;
  }
  virtual Started read(const WindowKey& /*window*/, std::uint64_t /*offset*/,
                       std::span<std::byte> /*into*/, Completion& /*cookie*/) {
    return Started::use_packets;
  }
  // Succeeds when the link's earlier writes, but for those that fail, are visible at the peer. Call
  // it straight after them, without waiting for their ends; those are reported before its own.
  // `window` is any open one of that peer. After a failure or use_packets the connection has gone,
  // and a round trip in packets, begun when the writes have ended, proves the same.
  virtual Started flush(const WindowKey& /*window*/, Completion& /*cookie*/) {
    return Started::done;
  }

 private:
  std::size_t max_payload_;
};

// What a port holds and has met, for MPIX_STATS and MPI_Comm_get_info.
struct PortReport {
  std::string device;    // of verbs
  std::string provider;  // these two of libfabric
  std::string domain;
  std::uint64_t queue_pairs = 0;
  std::uint64_t queue_pairs_opened = 0;
  std::uint64_t retransmissions = 0;
  std::uint64_t dropped_packets = 0;
  std::uint64_t registrations = 0;  // of users' memory
  std::uint64_t failovers = 0;
};

class Port {
 public:
  virtual ~Port() = default;

  // Fills in this transport's part of the endpoint's card.
  virtual void describe(Card& card) const = 0;

  // How many ranks this port is to reach, once that is known. Called before the first link.
  virtual void expect_peers(int /*count*/) {}

  // Tests the network while `cards` are being made, with no lock held. All of their ports are
  // called in rounds, with `send` in the first call of each, until none returns a text. The text
  // says whose probe has not arrived. The nodes that have this transport form a ring, and `cards`
  // are those of the nodes within `probe_reach` places of this one.
  static constexpr int probe_reach = 12;
  virtual std::string probe(std::span<const Card> /*cards*/, bool /*send*/) { return {}; }

  // Opens the memory to remote reads and writes, for a window. Called by any thread, without the
  // endpoint's lock, and may block. Null, as when memlock is short: peers must use packets.
  virtual std::unique_ptr<Registration> register_window(std::span<std::byte> /*memory*/) {
    return nullptr;
  }

  // The link lives until it is forgotten. The peer may be the endpoint itself. Throws Failure.
  virtual Link& link(const Contact& peer) = 0;

  // The peers that have links. A port makes some of those itself, for peers that it hears from.
  virtual std::unordered_set<Address> linked() const = 0;
  // Destroys one of those links if a new one could take its place, and says whether it did.
  virtual bool forget(Address peer) = 0;

  // Does a bounded amount of work, and says whether there was any.
  virtual bool poll(Receiver& receiver) = 0;

  // Makes a call that a poll has put off because it can block, and says whether there was one.
  // Whoever polls calls this next, without the endpoint's lock. Does not throw.
  bool work_unlocked() { return has_unlocked_work_.load(std::memory_order_relaxed) && work(); }

  // Nobody may poll for a while. A poll follows this call; from then on, new work must show in
  // needs_poll(), and either ring the doorbell or make the transport's descriptor readable.
  virtual void rest() {}

  // Whether a poll and a rest are due. Called by any thread, without the endpoint's lock, and
  // at least every 10 ms for an endpoint that nobody drives.
  virtual bool needs_poll() const = 0;

  // The endpoint is freed and sends nothing more. Called between polls until it returns true:
  // what was committed is delivered, and the port may be destroyed.
  virtual bool drain() { return true; }

  virtual void report(PortReport& /*report*/) const {}

 protected:
  virtual bool work() { return false; }
  std::atomic<bool> has_unlocked_work_{false};
};

// Port::linked() for a map from addresses to links.
template <class Links>
std::unordered_set<Address> addresses_in(const Links& links) {
  std::unordered_set<Address> addresses;
  for (const auto& entry : links) addresses.insert(entry.first);
  return addresses;
}

// Lets a port ask a silent peer's process whether that peer has closed, for a transport in which a
// closed port leaves nothing behind that could answer. Any thread may call it.
class Presence {
 public:
  enum class Answer : std::uint8_t { awaited, open, closed };
  using Question = std::shared_ptr<const std::atomic<Answer>>;

  // The endpoint counts as open between these two calls.
  virtual void enter(Address own) = 0;
  virtual void leave(Address own) noexcept = 0;

  // The card goes along, in case the peer is silent because it does not know who is calling.
  virtual Question ask(const Card& own, Address peer) = 0;
  // The card that came with a question from that peer, or null. It is handed out once.
  virtual Contact take_card(Address own, Address peer) noexcept = 0;

 protected:
  ~Presence() = default;
};

struct PortRequest {
  Address address{};
  int home = 0;                           // an index into the process's cores, wrapping round
  threads::Doorbell* doorbell = nullptr;  // outlives the port
  Presence* presence = nullptr;           // likewise; without one, a silent peer can only time out
};

// How a thread that waits for traffic of a transport must call its serve().
enum class Polling : std::uint8_t {
  none,        // the transport rings the doorbell, or makes its descriptor readable
  periodic,    // it has nothing to sleep on
  continuous,  // likewise, and a transfer moves only as fast as it is served
};

// What the progress thread has found, and so how soon it should come back.
struct Tick {
  bool worked = false;
  bool urgent = false;  // even without work, it should not back off
};

struct EndpointCap {
  int endpoints = std::numeric_limits<int>::max();
  std::string reason;  // the limit that decides
};

// Any thread may call a transport, holding no endpoint's lock. It outlives its ports.
class Transport {
 public:
  virtual ~Transport() = default;

  // Throws Failure, and then leaves nothing behind. Null if it leaves the job to other transports.
  virtual std::unique_ptr<Port> open(const PortRequest& request) = 0;

  // Throws Failure if the endpoint with card `own` could not talk to the one with `peer`.
  virtual void check_reach(const Card& /*own*/, const Card& /*peer*/) {}

  // Null unless this transport can carry such questions for the others.
  virtual Presence* presence() { return nullptr; }

  // Readable while serve() has work, or -1. The progress thread sleeps on it.
  virtual int descriptor() const { return -1; }

  // Does the work that belongs to no one endpoint, without blocking, and says whether there
  // was any. Work found for a port shows in its needs_poll() and rings its doorbell.
  virtual bool serve() = 0;
  // The same, for the progress thread.
  virtual Tick tick() { return {serve()}; }
  virtual Polling polling() const { return Polling::none; }

  // False if it knows already that open() will fail.
  virtual bool is_usable() const { return true; }
  // The most endpoints that its devices give this process.
  virtual EndpointCap endpoint_cap() const { return {}; }

  // For a transport that must not be left with traffic at MPI_Finalize. The balance is packets sent
  // less packets received: when its sum over the job is 0, none is in flight.
  virtual std::int64_t balance() const { return 0; }
  virtual bool idle() const { return true; }
};

}  // namespace mpix::net
