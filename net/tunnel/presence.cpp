// Asks whether an endpoint is open, and answers that for this process.
#include "net/tunnel/presence.hpp"

#include <cstring>

#include "net/tunnel/tunnel.hpp"

namespace mpix::net::tunnel {

void TunnelPresence::enter(Address own) {
  const std::lock_guard lock(mutex_);
  open_.try_emplace(own);
}

void TunnelPresence::leave(Address own) noexcept {
  const std::lock_guard lock(mutex_);
  open_.erase(own);
}

Presence::Question TunnelPresence::ask(const Card& own, Address peer) {
  auto packet =
      Frame::make({.from = own.address, .to = peer, .bytes = sizeof own, .kind = question});
  std::memcpy(packet->payload(), &own, sizeof own);
  auto result = std::make_shared<std::atomic<Answer>>(Answer::awaited);
  {
    const std::lock_guard lock(mutex_);
    packet->header.first = ++asked_;
    questions_.emplace(asked_, result);
  }
  tunnel_.send(std::move(packet));
  return result;
}

Contact TunnelPresence::take_card(Address own, Address peer) noexcept {
  const std::lock_guard lock(mutex_);
  auto entry = open_.find(own)->second.extract(peer);
  return entry ? std::move(entry.mapped()) : nullptr;
}

void TunnelPresence::answer_question(std::unique_ptr<Frame>& packet) {
  const FrameHeader header = packet->header;
  const bool from_stranger = !find_card(header.from);
  Answer result = Answer::closed;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = open_.find(header.to); found != open_.end()) {
      result = Answer::open;
      if (from_stranger) {
        // It holds only the asking transport's part, so it stays out of the process's directory.
        auto card = std::make_shared<Card>();
        std::memcpy(card.get(), packet->payload(), sizeof(Card));
        found->second.emplace(header.from, std::move(card));
      }
    }
  }
  packet->become_reply(answer, header.first, static_cast<std::uint64_t>(result));
  tunnel_.send(std::move(packet));
}

void TunnelPresence::take_answer(const FrameHeader& header) {
  const std::lock_guard lock(mutex_);
  questions_.extract(header.first).mapped()->store(static_cast<Answer>(header.second));
}

}  // namespace mpix::net::tunnel
