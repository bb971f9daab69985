// A tuner's trials and checks.
#include "threads/tuner.hpp"

namespace mpix::threads {
namespace {

// A challenger must gain clearly, or noise would keep the periods short.
constexpr float winning_share = 0.8F;
constexpr float drift_factor = 2;

}  // namespace

Tuner::Turn Tuner::next_timed(unsigned choices) {
  if (uses_ >= period_) {
    period_ = best_ == defender_ ? std::min(longest_period, 4U * period_)
                                 : std::max(shortest_period, period_ / 4U);
    uses_ = 0;
    defender_ = best_;
    costs_ = {};
  }
  const unsigned place = uses_++ / uses_in_trial;
  if (place >= choices) return {best_, Turn::check};
  // The defender goes first, while the caches are as it keeps them.
  return {static_cast<std::uint8_t>((defender_ + place) % choices), Turn::trial};
}

void Tuner::record(Turn turn, float cost) {
  float& least = costs_[turn.choice];
  if (turn.purpose == Turn::check) {
    const bool drifts = cost > least * drift_factor || cost < least / drift_factor;
    if (drifts && drifting_) period_ = std::min<unsigned>(period_, 2 * shortest_period);
    drifting_ = drifts;
    return;
  }
  if (least == 0 || cost < least) least = cost;
  best_ = defender_;
  float to_beat = costs_[defender_] * winning_share;
  for (unsigned choice = 0; choice < most_choices; ++choice) {
    if (costs_[choice] == 0 || costs_[choice] >= to_beat) continue;
    best_ = static_cast<std::uint8_t>(choice);
    to_beat = costs_[choice];
  }
}

}  // namespace mpix::threads
