// The reasons why a poll of an endpoint must do more than read its local rings.
#pragma once

#include <atomic>

#include "net/transport_list.hpp"

namespace mpix::core {

// A bit for each remote transport in use, and the three below. It is written under the endpoint's
// lock, and read by any thread.
class PendingWork {
 public:
  static constexpr std::uint32_t sends = 1U << 31;
  static constexpr std::uint32_t tasks = 1U << 30;
  static constexpr std::uint32_t cancels = 1U << 29;
  static constexpr std::uint32_t on(net::TransportId id) { return net::TransportSet::bit(id); }

  bool any(std::uint32_t mask = ~0U) const { return (bits() & mask) != 0; }
  net::TransportSet transports() const {
    return net::TransportSet(bits()) & net::TransportSet::all();
  }
  void set(std::uint32_t mask, bool pending) {
    bits_.store(pending ? bits() | mask : bits() & ~mask, std::memory_order_relaxed);
  }

 private:
  std::uint32_t bits() const { return bits_.load(std::memory_order_relaxed); }

  std::atomic<std::uint32_t> bits_{0};
};

}  // namespace mpix::core
