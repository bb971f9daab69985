// Passes packets between an endpoint and the tunnel.
#include "net/tunnel/tunnel_port.hpp"

#include <utility>

#include "threads/doorbell.hpp"

namespace mpix::net::tunnel {
namespace {

// What a packet costs beyond its payload, here or in the base's queues.
constexpr std::uint32_t packet_overhead = 256;

}  // namespace

void ReceiveQueue::add(std::unique_ptr<Frame> packet) {
  const std::lock_guard lock(mutex);
  if (doorbell == nullptr) return;
  arrivals.push(std::move(packet));
  filled.store(true, std::memory_order_relaxed);
  doorbell->ring();
}

TunnelLink::~TunnelLink() {
  if (unwatch_ && !gone_) tunnel_.send(std::move(unwatch_));
}

inline std::unique_ptr<Frame> TunnelLink::make_packet(std::uint32_t kind, std::size_t bytes) const {
  return Frame::make({own_, peer_, 0, 0, static_cast<std::uint32_t>(bytes), kind});
}

std::byte* TunnelLink::reserve(std::size_t bytes) {
  if (credit_asked_for_ + credit_unasked_ >= full_credit || !tunnel_.has_room(peer_))
    return nullptr;
  reserved_ = make_packet(0, bytes);
  return reserved_->payload();
}

void TunnelLink::commit(const Envelope& envelope) {
  FrameHeader& header = reserved_->header;
  header.first = envelope.first;
  header.second = envelope.second;
  header.kind = envelope.kind;
  credit_unasked_ += header.bytes + packet_overhead;
  if (credit_unasked_ >= full_credit / 4) {
    header.credit = std::exchange(credit_unasked_, 0);
    credit_asked_for_ += header.credit;
  }
  reserved_->queue = queue_;
  tunnel_.send(std::move(reserved_));
}

bool TunnelLink::peer_gone() {
  if (!unwatch_) {
    auto packet = make_packet(watch);
    unwatch_ = make_packet(unwatch);
    tunnel_.send(std::move(packet));
  }
  return gone_;
}

std::optional<RemoteKey> TunnelLink::expose(std::span<const std::byte> buffer) {
  return RemoteKey{reinterpret_cast<std::uintptr_t>(buffer.data())};
}

bool TunnelLink::fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie) {
  if (!tunnel_.has_room(peer_)) return false;
  auto receive = make_packet(fetch_receive);
  receive->queue = queue_;
  receive->fetch_cookie = cookie;
  return tunnel_.fetch(std::move(receive), rkey, into);
}

TunnelPort::~TunnelPort() {
  tunnel_.close(address_);
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->doorbell = nullptr;
    taken_.splice(queue_->arrivals);
  }
  for (auto& [peer, queue] : declined_) taken_.splice(queue);
  while (!taken_.empty()) tunnel_.consume(taken_.pop());
}

Link& TunnelPort::link(const Contact& peer) {
  tunnel_.wanted_.store(true, std::memory_order_relaxed);
  return links_.try_emplace(peer->address, tunnel_, queue_, address_, peer->address).first->second;
}

bool TunnelPort::forget(Address peer) {
  if (links_.at(peer).credit_asked_for_ != 0) return false;
  links_.erase(peer);
  return true;
}

// False if the receiver declines the packet, which then stays first in the queue.
[[gnu::always_inline]] inline bool TunnelPort::pass_on_first(FrameQueue& queue,
                                                             Receiver& receiver) {
  Frame& packet = queue.front();
  const FrameHeader& header = packet.header;
  if (header.kind < pull) {
    if (!receiver.deliver(header.from,
                          {header.first, header.second, static_cast<std::uint8_t>(header.kind)},
                          {packet.payload(), header.bytes})) {
      return false;
    }
  } else if (header.kind == fetch_receive) {
    receiver.fetched(packet.fetch_cookie, true);
  } else if (header.kind == credit) {
    links_.at(header.from).credit_asked_for_ -= static_cast<std::uint32_t>(header.first);
  } else if (const auto found = links_.find(header.from); found != links_.end()) {
    found->second.gone_ = true;
  }
  tunnel_.consume(queue.pop());
  return true;
}

// The peers take turns at being first, for a receiver that takes only a few.
bool TunnelPort::pass_on_declined(Receiver& receiver) {
  bool worked = false;
  auto next = declined_.upper_bound(last_served_);
  for (std::size_t left = declined_.size(); left > 0; --left) {
    if (next == declined_.end()) next = declined_.begin();
    auto& [peer, queue] = *next;
    while (!queue.empty() && pass_on_first(queue, receiver)) {
      if (!std::exchange(worked, true)) last_served_ = peer;
    }
    next = queue.empty() ? declined_.erase(next) : std::next(next);
  }
  return worked;
}

bool TunnelPort::poll(Receiver& receiver) {
  if (!needs_poll()) return false;
  has_leftovers_.store(true, std::memory_order_relaxed);
  if (queue_->filled.load(std::memory_order_relaxed)) {
    const std::lock_guard lock(queue_->mutex);
    taken_.splice(queue_->arrivals);
    queue_->filled.store(false, std::memory_order_relaxed);
  }
  bool worked = !declined_.empty() && pass_on_declined(receiver);
  while (!taken_.empty()) {
    const FrameHeader& header = taken_.front().header;
    // These two concern this endpoint's own sends and fetches, so they need not wait their turn.
    const bool may_overtake = header.kind == credit || header.kind == fetch_receive;
    if ((may_overtake || !declined_.contains(header.from)) && pass_on_first(taken_, receiver)) {
      worked = true;
    } else {
      FrameQueue& queue = declined_[header.from];
      queue.push(taken_.pop());
    }
  }
  has_leftovers_.store(!declined_.empty(), std::memory_order_relaxed);
  return worked;
}

}  // namespace mpix::net::tunnel
