// The parts of a TeamSync that are not inlined.
#include "core/collectives/team_sync.hpp"

namespace mpix::core::collectives {

TeamSync::TeamSync(std::shared_ptr<const Teams> teams, TeamPlace place, std::shared_ptr<Lane> lane,
                   bool signals)
    : rings_(lane->data()),
      place_(place),
      size_(teams->size(place.team)),
      teams_(std::move(teams)),
      lane_(std::move(lane)) {
  constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
  if (signals)
    signal_ = std::uint64_t{1} << (reinterpret_cast<std::uintptr_t>(rings_) * golden >> 58);
  for (int other = 0; other < size_; ++other) {
    if (other != member()) doorbells_.push_back(teams_->doorbells(team())[other].get());
  }
}

void TeamSync::signal_others() {
  for (threads::Doorbell* doorbell : doorbells_) doorbell->signal(signal_);
}

bool TeamSync::look_for_room() {
  const auto all_arrived_at = [&](std::uint64_t meeting) {
    for (int other = 0; other < size_; ++other) {
      // Acquire: that member has stopped reading the cells of earlier meetings.
      const std::uint64_t stamp = cell_of(other, meeting).stamp.load(std::memory_order_acquire);
      if (stamp >> meeting_shift < meeting) return false;
    }
    attended_ = meeting;
    return true;
  };
  // A recent meeting spares the next few looks; the oldest that will do is the last resort.
  return all_arrived_at(meeting_ - 1) || all_arrived_at(meeting_ + 2 - SyncRing::depth);
}

void TeamSync::refuse_mismatch() {
  fail(MPI_ERR_OTHER, "rank {} called another collective, or gave another root",
       rank_of(std::exchange(mismatched_, -1)));
}

}  // namespace mpix::core::collectives
