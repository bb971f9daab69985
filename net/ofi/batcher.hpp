// Decides which small packets wait for others, for a provider that makes a system call for each
// message. Only the later packets of an unbroken run to one peer wait, and a poll ends the run.
#pragma once

#include <chrono>

#include "net/ofi/alarms.hpp"

namespace mpix::net::ofi {

class PeerLink;

class Batcher {
 public:
  // Without alarms, nothing ever waits.
  explicit Batcher(Alarms* alarms) : timer_(alarms) {}

  // Whether the packet that the link has just committed is to wait. If not, the link posts it with
  // those that have waited.
  bool holds_back(PeerLink& link, std::size_t bytes, bool may_wait);
  bool is_holding(const PeerLink& link) const { return is_holding_ && runner_ == &link; }
  // Has the link post what has waited.
  void end_run() {
    if (is_holding_ || is_timed_) release();
    length_ = 0;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void release();

  WakeUpTimer timer_;
  PeerLink* runner_ = nullptr;  // may have been destroyed, unless it is holding
  int length_ = 0;
  bool is_holding_ = false;
  bool is_timed_ = false;
  Clock::time_point last_packet_;
  Clock::time_point held_since_;
};

}  // namespace mpix::net::ofi
