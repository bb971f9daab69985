// How the members of a team meet, without a lock.
//
// A lane carries one series of meetings, which every member attends in the same order. For each
// meeting a member fills one cache line, its cell, and stamps it. The last member to arrive in a
// group of the team's tree fills the group's cell from its children's, and goes on upwards. So
// nobody waits on the way up, and the few cells at the top tell of the whole team.
//
// Cells are reused in a ring, so a member that needs nothing from the others may run a few meetings
// ahead of them.
#pragma once

#include <optional>

#include "core/collectives/callback.hpp"
#include "core/collectives/lane.hpp"
#include "core/endpoint/task.hpp"
#include "core/error.hpp"
#include "threads/backoff.hpp"

namespace mpix::core::collectives {

// What the cells of a meeting mean. Members that disagree must not read each other's.
enum class Purpose : std::uint8_t {
  barrier,
  broadcast,
  gather,
  scatter,
  allgather,
  alltoall,
  reduce,
  sequel,  // a later meeting of the same collective
  mixed,   // in the cell of a group whose members disagree
};

// One member's place on a lane. It serves one collective at a time.
class TeamSync final : public threads::Watch {
 public:
  // Fills a group's cell from those of its children, which all have the same size.
  using Combine = Callback<void, std::span<const int>, SyncCell&>;

  // The size in the cell of a group whose members differ in theirs, or could not be combined.
  static constexpr std::size_t mixed_sizes = ~std::size_t{0};

  // Lane 0 is for blocking collectives. On the others, tasks can be parked.
  explicit TeamSync(std::uint32_t lane_number) : lane_number_(lane_number) {}

  std::uint32_t lane_number() const { return lane_number_; }
  bool connected() const { return rings_ != nullptr; }
  // `name` is the same for all members. On a shared lane, all connect before any of them posts.
  void connect(std::shared_ptr<const Teams> teams, TeamPlace place,
               std::shared_ptr<const Team> team, std::shared_ptr<Lane> lane, std::uint64_t name);

  const Teams& teams() const { return *teams_; }
  const Team& own_team() const { return *team_; }
  Lane& lane() const { return *lane_; }
  TeamPlace place() const { return place_; }
  int team() const { return place_.team; }
  int member() const { return place_.member; }
  int size() const { return size_; }
  int rank_of(int member) const { return teams_->rank({place_.team, member}); }
  int own_rank() const { return own_rank_; }
  std::span<const int> top() const { return {top_.data(), top_count_}; }
  std::uint64_t meeting() const { return meeting_; }

  // Waits for a condition that another member makes true, who then calls wake().
  template <class Condition>
  struct Wait {
    // A short spin spares a blocking call the cost of suspending its task.
    [[gnu::always_inline]] bool await_ready() {
      if (condition()) return true;
      if (sync.signal_ != 0 || threads::crowded()) return false;
      for (int polls = 0; polls < brief_polls; ++polls) {
        threads::relax();
        if (condition()) return true;
      }
      return false;
    }
    void await_suspend(Task::Handle task) {
      task.promise().strand->wait_for(condition, WakeSource::signal(sync.signal_, sync));
    }
    // Throws if a member is in another collective.
    void await_resume() const {
      if (threads::sanitized && sync.lane_->shared()) threads::acquire_from_other_process();
      if (sync.mismatched_) [[unlikely]]
        sync.refuse_mismatch();
    }

    TeamSync& sync;
    Condition condition;
  };
  template <class Condition>
  Wait<Condition> when(Condition condition) {
    return {*this, condition};
  }

  // A cell is free once every member has arrived at a later meeting than the one that it served.
  // This makes sure of two, so a collective's second meeting never has to wait for its cell.
  bool has_room() { return meeting_ + 2 < attended_ + lane_depth || look_for_room(); }
  auto room() {
    return when([this] { return has_room(); });
  }

  // For the meeting that open() begins next.
  // Beyond the annex it is the first that is free, so a member touches only as many as it runs
  // ahead.
  std::byte* next_pocket(std::size_t bytes) {
    if (bytes <= Lane::annex_bytes) return lane_->annex(member(), meeting_ + 1);
    std::size_t slot = 0;
    while (pocket_free_from_[slot] > attended_) ++slot;
    pocket_free_from_[slot] = meeting_ + 2;
    return lane_->pocket(member(), slot, bytes);
  }

  // Begins the next meeting, when there is room. The cell is the caller's to fill until post().
  // From then on the caller must not read the cells of earlier meetings.
  SyncCell& open(Purpose purpose, std::size_t bytes = 0, int root = 0) {
    stamp_ = ++meeting_ << meeting_shift | static_cast<std::uint64_t>(purpose) << purpose_shift |
             static_cast<std::uint16_t>(root) << root_shift;
    SyncCell& own = cell_of(member(), meeting_);
    own.bytes = bytes;
    if (meeting_ > attended_ + 2) threads::prefetch_for_writing(&cell_of(member(), meeting_ + 1));
    return own;
  }

  // `flags` are the caller's to tell the readers of its cell, and are below 16.
  [[gnu::always_inline]] void post(unsigned flags = 0, const Combine& combine = {}) {
    publish(cell_of(member(), meeting_), stamp_ | flags << 1);
    if (parent_ >= 0 && !climb(combine)) return;
    if (is_watched()) [[unlikely]]
      wake_slowly(true);
  }
  // A meeting whose cells say nothing.
  void attend(Purpose purpose) {
    open(purpose);
    post();
  }
  // Marks the member's cell after post(), for finished().
  void finish() {
    SyncCell& own = cell_of(member(), meeting_);
    publish(own, own.stamp.load(std::memory_order_relaxed) | finished_flag);
    wake();
  }
  // Members that wait for all are woken in any case. Others need this, after what they wait for.
  void wake() {
    if (is_watched()) [[unlikely]]
      wake_slowly(false);
  }
  void enlist() override;

  // The condition that one member, or with -1 all of them, have arrived at this meeting.
  struct Arrival {
    [[gnu::always_inline]] bool operator()() {
      if (member >= 0) return has_arrived(member);
      for (; next < end; ++next) {
        if (!has_arrived(sync.top_[next])) return false;
      }
      if (end == sync.top_count_) sync.attended_ = sync.meeting_;
      return true;
    }
    [[gnu::always_inline]] bool has_arrived(int node) const {
      for (std::size_t at = 0; at < annexed && node < sync.size_; at += threads::cache_line)
        __builtin_prefetch(sync.lane_->annex(node, sync.meeting_) + at);
      return sync.has_arrived(node);
    }

    TeamSync& sync;
    int member;
    std::size_t annexed;
    std::size_t end = sync.top_count_;
    std::size_t next = 0;
  };
  // `bytes` is how much data each is expected to bring.
  Wait<Arrival> arrival_of(int member, std::size_t bytes = 0) {
    return {*this,
            {*this, member, bytes > SyncCell::room && bytes <= Lane::annex_bytes ? bytes : 0}};
  }
  Wait<Arrival> all() { return arrival_of(-1); }
  // Those before this one, in a tree without groups. They must call wake() after they post.
  Wait<Arrival> predecessors(std::size_t bytes) {
    Wait<Arrival> wait = arrival_of(-1, bytes);
    wait.condition.end = member();
    return wait;
  }
  // For a member that has arrived.
  auto finished(int member) {
    return when([this, member] {
      return (cell(member).stamp.load(std::memory_order_acquire) & finished_flag) != 0;
    });
  }

  // Of a member or group that has arrived at this meeting.
  const SyncCell& cell(int node) const { return cell_of(node, meeting_); }
  unsigned flags_of(int member) const {
    return cell(member).stamp.load(std::memory_order_relaxed) % (1U << root_shift) >> 1;
  }

  // Keeps the first error of a collective that goes on, so that no other rank is left waiting.
  void note(const Error& error) {
    if (!noted_) noted_ = error;
  }
  // For work that other members wait for. Notes what it throws, and says whether it succeeded.
  bool attempt(Callback<void> work);
  // A collective that ended with another error may have left one.
  void forget_noted() { noted_.reset(); }
  void throw_noted() {
    if (noted_) [[unlikely]]
      throw Error(*std::exchange(noted_, std::nullopt));
  }

  // How many chunks this member has put into its ring.
  std::uint64_t chunks_sent = 0;
  // How many stages the reductions have taken. All members count alike.
  std::uint64_t stages_used = 0;

 private:
  // From the low end a stamp holds flags, root, purpose and the number of the meeting, which wraps.
  static constexpr std::uint64_t finished_flag = 1;
  static constexpr int root_shift = 5;
  static constexpr int purpose_shift = 21;
  static constexpr int meeting_shift = 25;
  static constexpr int brief_polls = 128;
  // In the first word of the watchers.
  static constexpr std::uint64_t somebody_watches = 1;
  static constexpr std::uint64_t posts_must_fence = 2;

  SyncCell& cell_of(int node, std::uint64_t meeting) const {
    return rings_[node].cells[meeting % lane_depth];
  }

  // Release: the cell's contents, and all that this member did to the others' buffers.
  void publish(SyncCell& cell, std::uint64_t stamp) const {
    if (threads::sanitized && lane_->shared()) threads::release_to_other_process();
    cell.stamp.store(stamp, std::memory_order_release);
  }

  bool has_arrived(int node) {
    const std::uint64_t difference = cell(node).stamp.load(std::memory_order_acquire) ^ stamp_;
    if (difference >> root_shift == 0) {
      // A member that runs ahead has filled its next cells too.
      __builtin_prefetch(&cell_of(node, meeting_ + 2));
      return true;
    }
    if (difference >> meeting_shift != 0) return false;
    return mismatched_ = true;
  }

  // A sleeper's membarrier stands in for the fence between a post and this load, as in Doorbell.
  bool is_watched() const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return watchers_->load(std::memory_order_relaxed) != 0;
  }

  bool all_arrived_at(std::uint64_t meeting) const;
  bool look_for_room();
  bool climb(const Combine& combine);
  void wake_slowly(bool only_if_complete);
  [[noreturn]] void refuse_mismatch();

  SyncRing* rings_ = nullptr;
  std::atomic<std::uint64_t>* watchers_ = nullptr;
  std::array<int, TeamTree::widest> top_{};  // a copy, on a line of this member's own
  std::size_t top_count_ = 0;
  int own_rank_ = 0;
  TeamPlace place_;
  int size_ = 0;
  int parent_ = -1;
  bool mismatched_ = false;
  std::uint32_t lane_number_;
  std::uint64_t meeting_ = 0;
  std::uint64_t attended_ = 0;  // every member is known to have arrived at this meeting
  std::uint64_t stamp_ = 0;
  std::uint64_t signal_ = 0;                                  // one bit, the same for all members
  std::array<std::uint64_t, lane_depth> pocket_free_from_{};  // once all have come to that meeting
  std::optional<Error> noted_;
  std::shared_ptr<const Teams> teams_;
  std::shared_ptr<const Team> team_;
  std::shared_ptr<Lane> lane_;
};

}  // namespace mpix::core::collectives
