// Carries the other transports' questions about silent peers through the tunnel.
#pragma once

#include <mutex>
#include <unordered_map>

#include "net/tunnel/frame.hpp"

namespace mpix::net::tunnel {

class Tunnel;

class TunnelPresence final : public Presence {
 public:
  explicit TunnelPresence(Tunnel& tunnel) : tunnel_(tunnel) {}

  void enter(Address own) override;
  void leave(Address own) noexcept override;
  Question ask(const Card& own, Address peer) override;
  Contact take_card(Address own, Address peer) noexcept override;

  // For the tunnel's poller.
  void answer_question(std::unique_ptr<Frame>& packet);
  void take_answer(const FrameHeader& header);

 private:
  Tunnel& tunnel_;
  std::mutex mutex_;  // never held in a call of the base
  // The open endpoints, each with the cards of strangers that have asked after it.
  std::unordered_map<Address, std::unordered_map<Address, Contact>> open_;
  std::unordered_map<std::uint64_t, std::shared_ptr<std::atomic<Answer>>> questions_;
  std::uint64_t asked_ = 0;
};

}  // namespace mpix::net::tunnel
