// The accounts of senders that have passed the budget.
#include "core/endpoint/flow_control.hpp"

#include <algorithm>

namespace mpix::core {
namespace {

using namespace std::chrono_literals;

// A port offers a declined packet at least this often. After a longer gap the sender has not been
// waiting: its packet went straight into a receive.
constexpr auto longest_gap = 250ms;
constexpr std::size_t reserve_bytes = 256 << 10;

}  // namespace

bool FlowControl::has_earned_more(Account& sender, Time now, double growth) const {
  if (std::exchange(sender.taken_since_asking, false) || now - sender.last_asked > longest_gap)
    sender.waits_since = now;
  sender.last_asked = now;
  const std::chrono::duration<double> waited = now - sender.waits_since;
  return static_cast<double>((sender.held + grant) * senders_.size()) <= growth * waited.count();
}

bool FlowControl::admits(net::Address address, Time now) {
  if (senders_.empty() && !reserve_) reserve_.reset(new std::byte[reserve_bytes]);
  Account& sender = senders_[address];
  if (has_earned_more(sender, now, slow_growth)) sender.credit = grant;
  sender.declined = sender.credit == 0;
  return !sender.declined;
}

void FlowControl::note_admitted(UnexpectedMessage& message) {
  Account& sender = senders_.at(message.from);
  message.over_budget = true;
  sender.held += message.footprint();
  sender.credit -= std::min(sender.credit, message.footprint());
}

void FlowControl::account_for(const UnexpectedMessage& message, std::size_t held) {
  if (held == 0) {
    senders_.clear();
    reserve_.reset();
    return;
  }
  const auto found = senders_.find(message.from);
  if (found == senders_.end()) return;
  Account& sender = found->second;
  if (message.over_budget) sender.held -= message.footprint();
  sender.taken_since_asking = sender.taken_since_grant = true;
  if (sender.held == 0 && held < budget / 2) senders_.erase(found);
}

}  // namespace mpix::core
