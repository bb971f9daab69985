// Bounds the memory of an endpoint's unexpected messages.
//
// Past its budget an endpoint declines packets that no receive matches. They stay in their
// transport, which fills up, and so their senders wait. Some programs rely on sends being buffered,
// so a sender is never stopped for good: what the endpoint keeps for it beyond the budget may grow
// with the time since the receiver last took a message of that sender's.
#pragma once

#include <chrono>
#include <memory>
#include <unordered_map>
#include <utility>

#include "core/endpoint/unexpected.hpp"

namespace mpix::core {

struct Request;

// Which senders a waiting thread needs to hear from.
struct Need {
  enum Scope : std::uint8_t {
    one_request,   // that of `request`, which may be null, and those of parked tasks
    any_request,   // those of all posted receives
    every_sender,  // no other thread could ever receive
  };

  Scope scope = any_request;
  const Request* request = nullptr;
};

// Called under the endpoint's lock. It reads no clock, so a test can drive it.
class FlowControl {
 public:
  using Time = std::chrono::steady_clock::time_point;

  static constexpr std::size_t budget = 8 << 20;
  // Bytes a second, for all waiting senders together: while the receiver is away, and while it
  // waits for somebody else, who may be waiting for one of them.
  static constexpr double slow_growth = 20 << 20;
  static constexpr double fast_growth = 256 << 20;
  // What a sender is granted at a time.
  static constexpr std::size_t grant = 256 << 10;

  // Whether an endpoint that holds this many unexpected bytes may take more without asking.
  bool is_open(std::size_t held) {
    // Opening at half the budget lets a steady receiver be topped up in large batches.
    limit_ = held < limit_ ? budget : budget / 2;
    return limit_ == budget;
  }
  // Asks for a packet of that sender's, when it is not open.
  bool admits(net::Address sender, Time now);
  void note_admitted(UnexpectedMessage& message);
  // For when memory has run out.
  void release_reserve() { reserve_.reset(); }
  // For every message that leaves the queue, which then holds `held` bytes.
  void note_taken(const UnexpectedMessage& message, std::size_t held) {
    if (!senders_.empty()) [[unlikely]]
      account_for(message, held);
  }

  bool throttles() const { return !senders_.empty(); }

  // The receiver is waiting. Senders of which it has taken nothing since the last call get a grant:
  // at once if awaited(sender), and otherwise at the fast rate.
  template <class Awaited>
  void grant_credit(Time now, Awaited awaited) {
    for (auto& [address, sender] : senders_) {
      if (std::exchange(sender.taken_since_grant, false) || !sender.declined) continue;
      if (awaited(address) || has_earned_more(sender, now, fast_growth)) sender.credit = grant;
    }
  }

 private:
  struct Account {
    std::size_t held = 0;  // beyond the budget
    std::size_t credit = 0;
    Time waits_since{};
    Time last_asked{};
    bool declined = false;
    bool taken_since_asking = false;
    bool taken_since_grant = false;
  };

  bool has_earned_more(Account& sender, Time now, double growth) const;
  void account_for(const UnexpectedMessage& message, std::size_t held);

  std::size_t limit_ = budget;
  std::unordered_map<net::Address, Account> senders_;
  // Freed when memory runs out, so that the error can still be reported.
  std::unique_ptr<std::byte[]> reserve_;
};

}  // namespace mpix::core
