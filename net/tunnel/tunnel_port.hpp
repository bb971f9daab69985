// An endpoint's end of the tunnel, and the packets that pass through it.
#pragma once

#include "net/tunnel/tunnel.hpp"

namespace mpix::net::tunnel {

// Allocated with its payload behind it, and sent as it lies.
struct Packet {
  static constexpr std::size_t max_payload = 32 * 1024;
  // Asks for a window: `first` is its address, `second` its length, and the payload a tag.
  static constexpr std::uint8_t pull = 128;
  // Asks the peer's process for `gone`, which it sends once that endpoint has closed.
  static constexpr std::uint8_t watch = 129;
  static constexpr std::uint8_t gone = 130;

  static std::unique_ptr<Packet> make(std::size_t bytes);
  enum class Extra : std::size_t {};
  static void* operator new(std::size_t size, Extra extra);
  static void operator delete(void* packet);

  std::byte* payload() { return reinterpret_cast<std::byte*>(this + 1); }
  const std::byte* payload() const { return reinterpret_cast<const std::byte*>(this + 1); }

  Address from{};
  Address to{};
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  std::uint32_t bytes = 0;
  std::uint32_t kind = 0;
};

// Where the poller leaves an endpoint's arrivals, without taking the endpoint's lock.
struct Tray {
  struct Arrival {
    std::unique_ptr<Packet> packet;  // null for the end of a fetch
    void* fetch_cookie = nullptr;
  };

  void add(Arrival arrival);

  std::atomic<bool> filled{false};
  std::atomic<int> outstanding{0};
  std::mutex mutex;
  std::vector<Arrival> arrivals;
  threads::Doorbell* doorbell = nullptr;  // null once the port is closed
  std::vector<Address> watchers;          // under the tunnel's mutex
};

class TunnelLink final : public Link {
 public:
  TunnelLink(Tunnel& tunnel, std::shared_ptr<Tray> tray, Address own, Address peer)
      : Link(Packet::max_payload),
        tunnel_(tunnel),
        tray_(std::move(tray)),
        own_(own),
        peer_(peer) {}

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Envelope& envelope) override;
  bool peer_gone() override;
  std::optional<Window> expose(std::span<const std::byte> buffer) override;
  bool fetch(const Window& window, std::span<std::byte> into, void* cookie) override;

 private:
  friend class TunnelPort;

  Tunnel& tunnel_;
  std::shared_ptr<Tray> tray_;
  Address own_;
  Address peer_;
  bool watching_ = false;
  bool gone_ = false;
  std::unique_ptr<Packet> reserved_;
};

class TunnelPort final : public Port {
 public:
  TunnelPort(Tunnel& tunnel, std::shared_ptr<Tray> tray, Address address)
      : tunnel_(tunnel), tray_(std::move(tray)), address_(address) {}
  ~TunnelPort() override;

  void describe(Card& /*card*/) const override {}
  Link& link(const Contact& peer) override;
  std::unordered_set<Address> linked() const override { return addresses_in(links_); }
  bool forget(Address peer) override;
  bool poll(Receiver& receiver) override;
  bool needs_poll() const override { return tray_->filled.load(std::memory_order_relaxed); }
  bool drain() override { return tray_->outstanding.load() == 0; }

 private:
  Tunnel& tunnel_;
  std::shared_ptr<Tray> tray_;
  Address address_;
  std::vector<Tray::Arrival> taken_;
  std::unordered_map<Address, TunnelLink> links_;
};

}  // namespace mpix::net::tunnel
