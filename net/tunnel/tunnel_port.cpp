// Passes packets between an endpoint and the tunnel.
#include "net/tunnel/tunnel_port.hpp"

#include <utility>

#include "threads/doorbell.hpp"

namespace mpix::net::tunnel {

void* Packet::operator new(std::size_t size, Extra extra) {
  return ::operator new(size + static_cast<std::size_t>(extra));
}

void Packet::operator delete(void* packet) { ::operator delete(packet); }

std::unique_ptr<Packet> Packet::make(std::size_t bytes) {
  std::unique_ptr<Packet> packet(new (Extra{bytes}) Packet);
  packet->bytes = static_cast<std::uint32_t>(bytes);
  return packet;
}

void Tray::add(Arrival arrival) {
  const std::lock_guard lock(mutex);
  if (doorbell == nullptr) return;
  arrivals.push_back(std::move(arrival));
  filled.store(true, std::memory_order_relaxed);
  doorbell->ring();
}

std::byte* TunnelLink::reserve(std::size_t bytes) {
  if (!tunnel_.has_room()) return nullptr;
  reserved_ = Packet::make(bytes);
  return reserved_->payload();
}

void TunnelLink::commit(const Envelope& envelope) {
  *reserved_ = {own_, peer_, envelope.first, envelope.second, reserved_->bytes, envelope.kind};
  tunnel_.send(std::move(reserved_), tray_);
}

bool TunnelLink::peer_gone() {
  if (!std::exchange(watching_, true)) tunnel_.notify(own_, peer_, Packet::watch);
  return gone_;
}

std::optional<Window> TunnelLink::expose(std::span<const std::byte> buffer) {
  return Window{reinterpret_cast<std::uintptr_t>(buffer.data())};
}

bool TunnelLink::fetch(const Window& window, std::span<std::byte> into, void* cookie) {
  if (!tunnel_.has_room()) return false;
  tunnel_.fetch(own_, peer_, window, into, {nullptr, tray_, cookie});
  return true;
}

TunnelPort::~TunnelPort() {
  tunnel_.close(address_);
  const std::lock_guard lock(tray_->mutex);
  tray_->doorbell = nullptr;
}

Link& TunnelPort::link(const Contact& peer) {
  tunnel_.wanted_.store(true, std::memory_order_relaxed);
  return links_.try_emplace(peer->address, tunnel_, tray_, address_, peer->address).first->second;
}

// A link holds nothing of the peer's, unless it has asked to hear of its close.
bool TunnelPort::forget(Address peer) {
  const TunnelLink& link = links_.at(peer);
  if (link.watching_ && !link.gone_) return false;
  links_.erase(peer);
  return true;
}

bool TunnelPort::poll(Receiver& receiver) {
  if (!needs_poll()) return false;
  {
    const std::lock_guard lock(tray_->mutex);
    taken_.swap(tray_->arrivals);
    tray_->filled.store(false, std::memory_order_relaxed);
  }
  for (const Tray::Arrival& arrival : taken_) {
    const Packet* packet = arrival.packet.get();
    if (packet == nullptr) {
      receiver.fetched(arrival.fetch_cookie, true);
    } else if (packet->kind == Packet::gone) {
      links_.at(packet->from).gone_ = true;
    } else {
      receiver.deliver(packet->from,
                       {packet->first, packet->second, static_cast<std::uint8_t>(packet->kind)},
                       {packet->payload(), packet->bytes});
    }
  }
  taken_.clear();
  return true;
}

}  // namespace mpix::net::tunnel
