// Moves a port to its standby rail when its adapter's port fails, and home again.
#include <fmt/core.h>

#include "net/verbs/endpoint_port.hpp"

namespace mpix::net::verbs {
namespace {

// A port can be active long before its switch forwards for it, and may be flapping. So the way home
// is open only when a few probes have crossed the network.
constexpr Time homecoming_interval{200};
constexpr int homecomings_needed = 3;

bool is_fit(const Queues& rail) { return rail.adapter().up() && rail.breakdown() == nullptr; }

}  // namespace

// It is always armed, so that it costs the polls of the other rail nothing while it is empty.
bool EndpointPort::poll_idle_rail() {
  Queues& rail = idle_rail();
  if (!rail.arm() && !idle_rail_unread_.load(std::memory_order_relaxed) && !rail.needs_upkeep())
    return false;
  const bool found = poll_rail(rail) > 0;
  idle_rail_unread_.store(found, std::memory_order_relaxed);
  if (found) polls_until_clock_ = 1;
  return found;
}

std::uint32_t EndpointPort::adapter_changes() const {
  return rails_[0]->adapter().changes() + (rails_[1] ? rails_[1]->adapter().changes() : 0);
}

bool EndpointPort::rails_need_tending() const {
  if (adapter_changes() != seen_changes_.load(std::memory_order_relaxed)) return true;
  if (broken_down_) return false;
  return rails_[0]->needs_upkeep() || active_->breakdown() != nullptr ||
         (rails_[1] && (rails_[1]->needs_upkeep() || (moves_ % 2 == 1 && is_fit(*rails_[0]))));
}

void EndpointPort::tend_rails(Time now) {
  seen_changes_.store(adapter_changes(), std::memory_order_relaxed);
  if (broken_down_) return;
  if (!is_fit(*rails_[0])) homecomings_ = 0;
  if (is_fit(*active_)) {
    if (moves_ % 2 == 1 && is_fit(*rails_[0]) && may_come_home(now)) move();
    return;
  }
  if (rails_[1] && is_fit(idle_rail())) {
    Queues& failed = *active_;
    move();
    ++failovers_;
    if (!failed.adapter().claim_outage_warning()) return;
    warn(fmt::format("process {} moves its traffic from {} to {}: {}",
                     static_cast<int>(process_of(address_)), failed.adapter().name(),
                     active_->adapter().name(),
                     failed.breakdown() != nullptr ? failed.breakdown() : "the port is down"));
  } else if (active_->breakdown() != nullptr &&
             (!rails_[1] || idle_rail().breakdown() != nullptr)) {
    broken_down_ = true;
    for (auto& [address, link] : links_) link.lose();
  }
}

bool EndpointPort::may_come_home(Time now) {
  if (now >= next_homecoming_ &&
      send_probe(Probe::homecoming, *rails_[0], way_home_, port_address_, 1)) {
    next_homecoming_ = now + homecoming_interval;
  }
  return homecomings_ >= homecomings_needed;
}

void EndpointPort::move() {
  active_ = &idle_rail();
  ++moves_;
  homecomings_ = 0;
  polled_since_arming_.store(false, std::memory_order_relaxed);
  idle_rail_unread_.store(true, std::memory_order_relaxed);
  for (auto& [address, link] : links_) link.follow_own_move();
}

std::string EndpointPort::describe_breakdown() const {
  const char* const cause = active_->breakdown_cause();
  return cause != nullptr ? fmt::format("{}: {}", active_->breakdown(), cause)
                          : active_->breakdown();
}

}  // namespace mpix::net::verbs
