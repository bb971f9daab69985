// The limits of a batch.
#include "net/ofi/batcher.hpp"

#include "net/ofi/peer_link.hpp"

namespace mpix::net::ofi {
namespace {

using namespace std::chrono_literals;

// A few messages to one neighbour, as in a halo exchange, never wait.
constexpr int prompt_packets = 4;
constexpr std::size_t most_bytes = 2048;
// A few system calls' worth. A longer pause breaks the run, and an older batch is posted.
constexpr auto patience = 20us;
// The sender may leave MPI without a poll. The progress thread then posts the batch.
constexpr auto wake_up_time = 100us;

}  // namespace

bool Batcher::holds_back(PeerLink& link, std::size_t bytes, bool may_wait) {
  if (!timer_.exists()) return false;
  if (runner_ != &link) {
    end_run();
    runner_ = &link;
  }
  if (length_ < prompt_packets) {
    if (++length_ == prompt_packets) last_packet_ = Clock::now();
    return false;
  }
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_packet_, now) > patience) length_ = 1;
  if (length_ == 1 || !may_wait || bytes > most_bytes ||
      (is_holding_ && now - held_since_ > patience)) {
    is_holding_ = false;
  } else if (!is_holding_) {
    is_holding_ = is_timed_ = true;
    held_since_ = now;
    timer_.set(wake_up_time);
  }
  return is_holding_;
}

void Batcher::release() {
  if (std::exchange(is_holding_, false)) runner_->post_unsent();
  if (std::exchange(is_timed_, false)) timer_.set({});
}

}  // namespace mpix::net::ofi
