// An endpoint's end of the tunnel.
//
// A link has credit for the bytes that it may have on the way, in the base or in the peer's queue.
// Now and then a packet asks for what has been spent, and whoever consumes that packet sends it
// back. So the receiver keeps no account for its senders.
#pragma once

#include <map>

#include "net/tunnel/tunnel.hpp"

namespace mpix::net::tunnel {

// Where the poller leaves an endpoint's arrivals, without taking the endpoint's lock.
struct ReceiveQueue {
  void add(std::unique_ptr<Frame> packet);

  std::atomic<bool> filled{false};
  std::atomic<int> outstanding{0};
  std::mutex mutex;
  FrameQueue arrivals;
  threads::Doorbell* doorbell = nullptr;  // null once the port is closed
  // Each one's `watch` packet. Under the tunnel's mutex.
  std::unordered_map<Address, std::unique_ptr<Frame>> watchers;
};

class TunnelLink final : public Link {
 public:
  static constexpr std::uint32_t full_credit = 256 * 1024;

  TunnelLink(Tunnel& tunnel, std::shared_ptr<ReceiveQueue> queue, Address own, Address peer)
      : Link(Frame::max_payload),
        tunnel_(tunnel),
        queue_(std::move(queue)),
        own_(own),
        peer_(peer) {}
  ~TunnelLink() override;

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Envelope& envelope) override;
  bool peer_gone() override;
  std::optional<RemoteKey> expose(std::span<const std::byte> buffer) override;
  bool fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie) override;

 private:
  friend class TunnelPort;

  std::unique_ptr<Frame> make_packet(std::uint32_t kind, std::size_t bytes = 0) const;

  Tunnel& tunnel_;
  std::shared_ptr<ReceiveQueue> queue_;
  Address own_;
  Address peer_;
  std::uint32_t credit_asked_for_ = 0;  // spent, and on its way back
  std::uint32_t credit_unasked_ = 0;    // spent since a packet last asked
  bool gone_ = false;
  std::unique_ptr<Frame> unwatch_;  // made with the watch, so that the link can always end it
  std::unique_ptr<Frame> reserved_;
};

class TunnelPort final : public Port {
 public:
  TunnelPort(Tunnel& tunnel, std::shared_ptr<ReceiveQueue> queue, Address address)
      : tunnel_(tunnel), queue_(std::move(queue)), address_(address) {}
  ~TunnelPort() override;

  void describe(Card& /*card*/) const override {}
  Link& link(const Contact& peer) override;
  std::unordered_set<Address> linked() const override { return addresses_in(links_); }
  bool forget(Address peer) override;
  bool poll(Receiver& receiver) override;
  bool needs_poll() const override {
    return queue_->filled.load(std::memory_order_relaxed) ||
           has_leftovers_.load(std::memory_order_relaxed);
  }
  bool drain() override { return queue_->outstanding.load() == 0; }

 private:
  bool pass_on_first(FrameQueue& queue, Receiver& receiver);
  bool pass_on_declined(Receiver& receiver);

  Tunnel& tunnel_;
  std::shared_ptr<ReceiveQueue> queue_;
  Address address_;
  FrameQueue taken_;  // from the queue; empty between polls, unless one has thrown
  std::map<Address, FrameQueue> declined_;
  Address last_served_{};                   // of those
  std::atomic<bool> has_leftovers_{false};  // in either of the two
  std::unordered_map<Address, TunnelLink> links_;
};

}  // namespace mpix::net::tunnel
