// A link's timers, and the ways in which it ends: a goodbye, a peer found closed, or a loss.
#include <fmt/core.h>

#include "net/ofi/endpoint_port.hpp"
#include "net/ofi/peer_link.hpp"

namespace mpix::net::ofi {
namespace {

// A receiver sends no status unasked, so traffic in one direction costs one for each of these.
constexpr Time ping_patience{100};
// A send fails alike to a peer that has closed and to one that has died. Its process has this long
// to say that it is the former.
constexpr Time fault_patience{2000};
// For the provider to end the RMA of a link that has ended.
constexpr Time rma_patience{1000};

}  // namespace

bool PeerLink::waits() const {
  if (life_ >= Life::closed) return pieces_in_flight_ > 0;
  return !all_acknowledged() || !unsent_.empty() || !operations_.empty() || status_due_ ||
         fault_ != nullptr || life_ == Life::leaving;
}

void PeerLink::note_fault(const char* call, ssize_t error) {
  if (fault_ != nullptr || life_ >= Life::closed) return;
  fault_ = call;
  fault_cause_ = port_.domain_->error_text(error);
  waited_ = {};
  schedule();
}

void PeerLink::tick(Time elapsed) {
  ticked_ = true;
  const bool progressed = std::exchange(progressed_, false) && fault_ == nullptr;
  if (std::exchange(is_newly_timed_, false) || progressed || !waits()) {
    waited_ = {};
    next_ping_ = life_ == Life::open ? ping_patience : Time{};
  } else {
    waited_ += elapsed;
  }
  if (!waits()) return;
  hello_due_ |= waited_ >= 2 * waited_at_hello_;

  if (life_ >= Life::closed) {
    if (waited_ >= rma_patience) port_.stop_rma();
  } else if (inquiry_.finds_closed({port_.presence_, port_.address_, port_}, peer_, waited_,
                                   heard_ && fault_ == nullptr) ||
             (life_ == Life::leaving && waited_ >= goodbye_patience)) {
    close(Life::closed);
  } else if (fault_ != nullptr) {
    if (waited_ >= fault_patience) lose();
  } else if (life_ < Life::leaving && port_.timeout_ != Time{} && waited_ >= port_.timeout_) {
    timed_out_ = true;
    lose();
  } else if (life_ < Life::leaving && waited_ > next_ping_) {
    ping_due_ = true;
    next_ping_ = 2 * waited_;
  }
  schedule();
}

// It asks for no answer, so a process that is only stopped, as in a debugger, is not given up.
void PeerLink::keep_alive() {
  const bool was_quiet = !std::exchange(sent_lately_, false);
  if (life_ != Life::open || !was_used() || (!was_quiet && pieces_in_flight_ == 0)) return;
  status_due_ = true;
  schedule();
}

// The goodbye goes only when all else is acknowledged: the peer may vanish as soon as it hears it.
bool PeerLink::drain() {
  // A freed endpoint will never take these.
  for (; has_deliverable(); kept_.pop_front()) consume(kept_.front().payload.size());
  if (life_ == Life::open) {
    life_ = was_used() ? Life::draining : Life::closed;
    ping_due_ |= !all_acknowledged();
    next_ping_ = {};
  }
  if (life_ == Life::draining && all_acknowledged() && operations_.empty()) {
    life_ = Life::leaving;
    ping_due_ = progressed_ = true;
  }
  schedule();
  send_status();
  return life_ >= Life::closed && !has_work();
}

void PeerLink::close(Life life) {
  if (life_ < Life::closed) {
    dropped_ += next_sequence_ - acknowledged_;
    waited_ = {};
  }
  life_ = life;
  frames_held_ -= static_cast<int>(unsent_.size());
  port_.frames_.give_back(unsent_);
  status_due_ = ping_due_ = false;
  while (!kept_.empty() && distance(expected_, kept_.back().sequence) > 0) kept_.pop_back();
  for (Operation& operation : operations_) operation.failed |= !operation.is_posted();
}

void PeerLink::lose() {
  if (life_ >= Life::closed) return;
  const bool had_left = life_ == Life::leaving;
  close(had_left ? Life::closed : Life::lost);
  repeat_loss();
  // The peer may be stopped in the middle of a read, and go on after the buffer has been reused.
  if (timed_out_ && !exposed_.empty()) port_.stop_rma();
}

void PeerLink::abandon() {
  lose();
  for (Operation& operation : operations_) {
    operation.failed |= operation.in_flight > 0;
    operation.in_flight = 0;
  }
  frames_held_ = pieces_in_flight_ = 0;
  status_due_ = false;
}

void PeerLink::repeat_loss() {
  if (life_ != Life::lost) return;
  loss_unreported_ = true;
  schedule();
}

bool PeerLink::is_dispensable() {
  return !in_busy_list_ && frames_held_ == 0 && exposed_.empty() &&
         (peer_gone() || (life_ == Life::open && !was_used() && fault_ == nullptr));
}

void PeerLink::report_loss(Receiver& receiver) {
  const std::string cause =
      timed_out_          ? fmt::format("nothing was acknowledged for {} s (MPIX_OFI_TIMEOUT)",
                                        static_cast<double>(port_.timeout_.count()) / 1000)
      : fault_ != nullptr ? fmt::format("{} failed: {}", fault_, fault_cause_)
                          : port_.describe_breakdown();
  const std::string reason =
      fmt::format("ofi over {} cannot reach an endpoint of process {}: {}", port_.provider(),
                  static_cast<int>(process_of(peer_)), cause);
  warn_of_dropped_packets(port_.address_, dropped_, reason);
  dropped_ = 0;
  receiver.lost(peer_, reason);
  loss_unreported_ = false;
}

}  // namespace mpix::net::ofi
