// The way up a team's tree, and the waking of members that have stopped polling.
#include "core/collectives/team_sync.hpp"

#include <bit>

#include "core/hash.hpp"

namespace mpix::core::collectives {

void TeamSync::connect(std::shared_ptr<const Teams> teams, TeamPlace place,
                       std::shared_ptr<const Team> team, std::shared_ptr<Lane> lane,
                       std::uint64_t name) {
  teams_ = std::move(teams);
  team_ = std::move(team);
  lane_ = std::move(lane);
  rings_ = lane_->rings();
  watchers_ = lane_->watchers();
  top_count_ = team_->tree().top().size();
  std::ranges::copy(team_->tree().top(), top_.begin());
  place_ = place;
  own_rank_ = teams_->rank(place);
  size_ = team_->size();
  parent_ = team_->tree().parent(member());
  if (lane_number_ != 0) signal_ = std::uint64_t{1} << mix(name, lane_number_) % 64;
  // Tasks are parked too often to pay for a membarrier each time.
  if (signal_ != 0 || threads::own_fence_needed != 0) watchers_->fetch_or(posts_must_fence);
}

// True if this member has filled a cell at the top.
bool TeamSync::climb(const Combine& combine) {
  const TeamTree& tree = team_->tree();
  for (int group = parent_; group >= 0; group = tree.parent(group)) {
    const std::span<const int> children = tree.children(group);
    std::atomic<std::uint32_t>& count =
        lane_->arrivals(group - size_).counts[meeting_ % lane_depth];
    // The last to arrive acquires what all the others have released.
    if (count.fetch_add(1, std::memory_order_acq_rel) + 1 < children.size()) return false;
    if (threads::sanitized && lane_->shared()) threads::acquire_from_other_process();
    count.store(0, std::memory_order_relaxed);

    std::uint64_t stamp = stamp_;
    std::size_t bytes = cell(member()).bytes;
    for (const int child : children) {
      if ((cell(child).stamp.load(std::memory_order_relaxed) ^ stamp_) >> root_shift != 0)
        stamp = meeting_ << meeting_shift | static_cast<std::uint64_t>(Purpose::mixed)
                                                << purpose_shift;
      if (cell(child).bytes != cell(member()).bytes) bytes = mixed_sizes;
    }
    SyncCell& summary = cell_of(group, meeting_);
    summary.bytes = bytes;
    if (combine && stamp == stamp_ && bytes != mixed_sizes &&
        !attempt([&] { combine(children, summary); })) {
      summary.bytes = mixed_sizes;
    }
    publish(summary, stamp);
  }
  return true;
}

bool TeamSync::attempt(Callback<void> work) try {
  work();
  return true;
} catch (const std::exception&) {
  note(current_error());
  return false;
}

bool TeamSync::all_arrived_at(std::uint64_t meeting) const {
  return std::ranges::all_of(top(), [&](int node) {
    // Acquire: those members have stopped reading the cells of earlier meetings.
    const std::uint64_t stamp = cell_of(node, meeting).stamp.load(std::memory_order_acquire);
    return static_cast<std::int64_t>(stamp - (meeting << meeting_shift)) >= 0;
  });
}

// A recent meeting spares the next few looks. A member that waited for no more than one free cell
// would take a line from the slowest one in every meeting.
bool TeamSync::look_for_room() {
  for (const std::uint64_t meeting : {meeting_ - 1, meeting_ - lane_depth / 2}) {
    if (!all_arrived_at(meeting)) continue;
    if (threads::sanitized && lane_->shared()) threads::acquire_from_other_process();
    attended_ = meeting;
    return true;
  }
  return false;
}

// The bit comes before the flag, and a waker clears the flag before it takes the bits. So a bit
// that a waker misses has its flag set for the next one.
void TeamSync::enlist() {
  watchers_[1 + member() / 64].fetch_or(std::uint64_t{1} << member() % 64);
  watchers_->fetch_or(somebody_watches);
}

void TeamSync::wake_slowly(bool only_if_complete) {
  threads::full_fence();
  if ((watchers_->load(std::memory_order_relaxed) & somebody_watches) == 0 ||
      (only_if_complete && !all_arrived_at(meeting_))) {
    return;
  }
  watchers_->fetch_and(~somebody_watches);
  for (int first = 0; first < size_; first += 64) {
    for (auto bits = watchers_[1 + first / 64].exchange(0); bits != 0; bits &= bits - 1) {
      threads::Doorbell& doorbell = team_->doorbell(first + std::countr_zero(bits));
      if (signal_ != 0) doorbell.signal(signal_);
      doorbell.ring();
    }
  }
}

void TeamSync::refuse_mismatch() {
  int other = 0;
  for (mismatched_ = false; other < size_ - 1 && !(has_arrived(other) && mismatched_);) ++other;
  mismatched_ = false;
  fail(MPI_ERR_OTHER, "rank {} called another collective, or gave another root", rank_of(other));
}

}  // namespace mpix::core::collectives
