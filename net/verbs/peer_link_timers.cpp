// A link's timers, and the ways in which it ends: a goodbye, a peer found closed, or a loss.
#include <algorithm>

#include "net/verbs/endpoint_port.hpp"
#include "net/verbs/peer_link.hpp"

namespace mpix::net::verbs {
namespace {

// After this much silence, the peer is also sought on its other rail, and again as often.
constexpr Time search_patience{100};

}  // namespace

bool PeerLink::tick(Time now) {
  channel_.tick(now);
  if (inquiry_.finds_closed({port_.presence_, port_.address_, port_}, address(), channel_.waited(),
                            channel_.has_heard()) &&
      life_ < Life::closed) {
    close(Life::closed);
  }
  if (life_ == Life::leaving) {
    if (channel_.waited() >= goodbye_patience) close(Life::closed);
  } else if (port_.timeout_ != Time{} && channel_.waited() >= port_.timeout_) {
    timed_out_ = true;
    lose();
  }
  if (channel_.waited() >= search_patience && now >= next_search_ &&
      address_of(*peer_).rails[1].exists()) {
    next_search_ = now + search_patience;
    search_due_ = true;
    port_.add_due(*this);
  }
  schedule();
  if (!channel_.quiet()) return true;
  if (rc_ != Rc::ready || !queues_->should_signal_tail(*connected_queue_)) return false;
  signal_next_ = true;
  return !channel_.send_status(Route::connection);
}

// The goodbye goes only when all else is acknowledged: the peer may vanish as soon as it hears it.
bool PeerLink::drain() {
  if (life_ == Life::open) {
    life_ = Life::draining;
    if (!channel_.was_used()) close(Life::closed);
    if (!channel_.all_acknowledged()) channel_.probe();
    schedule();
  }
  if (life_ == Life::draining && channel_.all_acknowledged()) {
    channel_.reserve(0);  // first, since it may throw
    life_ = Life::leaving;
    channel_.use_datagrams();
    commit_control({0, 0, static_cast<std::uint8_t>(Control::goodbye)});
  } else if (life_ == Life::leaving && channel_.all_acknowledged()) {
    close(Life::closed);
  }
  return life_ >= Life::closed && !channel_.wants_flush() && rc_ == Rc::unused;
}

void PeerLink::close(Life life) {
  life_ = life;
  channel_.abandon();
  search_due_ = false;
  hang_up(Ending::refusal);
  if (rc_ == Rc::hung_up) end_attempt();
}

void PeerLink::lose() {
  if (life_ >= Life::closed) return;
  const bool had_left = life_ == Life::leaving;
  close(Life::lost);
  if (!had_left) port_.note_loss(*this);
}

void PeerLink::report_loss(Receiver& receiver) {
  std::string cause = timed_out_
                          ? fmt::format("nothing was acknowledged for {} s (MPIX_VERBS_TIMEOUT)",
                                        static_cast<double>(port_.timeout_.count()) / 1000)
                          : port_.describe_breakdown();
  if (!queues_->adapter().up()) {
    cause += "; the port is down";
  } else if (timed_out_ && fault_ != nullptr) {
    cause += fmt::format("; before that, {} failed: {}", fault_, fault_cause_);
  }
  const std::string reason =
      fmt::format("verbs on {} cannot reach an endpoint of process {}: {}",
                  queues_->adapter().name(), static_cast<int>(process_of(address())), cause);
  warn_of_dropped_packets(port_.address_, channel_.dropped() - reported_drops_, reason);
  reported_drops_ = channel_.dropped();
  receiver.lost(address(), reason);
  loss_unreported_ = false;
}

}  // namespace mpix::net::verbs
