// How the members of a team signal to each other, without a lock or a read-modify-write.
//
// A lane carries one series of meetings, which every member attends in the same order. For each
// meeting a member fills one cache line, its cell, and stamps it `arrived`; it may later stamp it
// `finished`. Cells are reused in a ring, so a member that needs nothing from the others may run
// a few meetings ahead of them.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <optional>

#include "core/collectives/teams.hpp"
#include "core/endpoint/task.hpp"
#include "core/error.hpp"
#include "threads/backoff.hpp"

namespace mpix::core::collectives {

// Written by one member. The rest is published by the stamp, and does not change after that.
struct alignas(threads::cache_line) SyncCell {
  static constexpr std::size_t room = 48;

  template <class Value>
  void put(const Value& value) {
    static_assert(sizeof value <= room);
    std::memcpy(data, &value, sizeof value);
  }
  template <class Value>
  Value get() const {
    Value value;
    std::memcpy(&value, data, sizeof value);
    return value;
  }

  std::atomic<std::uint64_t> stamp{0};
  std::size_t bytes = 0;
  std::byte data[room]{};
};

// Processors fetch lines in pairs, so two members never share a pair.
struct alignas(2 * threads::cache_line) SyncRing {
  static constexpr std::uint64_t depth = 8;
  std::array<SyncCell, depth> cells;
};
using Lane = std::vector<SyncRing>;

enum class Phase : std::uint8_t { arrived = 1, finished = 2 };

// What the cells of a meeting mean. Members that disagree must not read each other's.
enum class Purpose : std::uint8_t { barrier, broadcast, gather, allgather, share, reduce };

// One member's place on a lane. It serves one collective at a time.
class TeamSync {
 public:
  // With `signals`, the members tell each other of every post, so that their tasks can be parked.
  TeamSync(std::shared_ptr<const Teams> teams, TeamPlace place, std::shared_ptr<Lane> lane,
           bool signals = false);

  const Teams& teams() const { return *teams_; }
  TeamPlace place() const { return place_; }
  int team() const { return place_.team; }
  int member() const { return place_.member; }
  int size() const { return size_; }
  int rank_of(int member) const { return teams_->rank({place_.team, member}); }

  // A cell is free once every member has arrived at a later meeting than the one that it served.
  bool has_room() { return meeting_ + 1 < attended_ + SyncRing::depth || look_for_room(); }
  auto room() {
    return until([this] { return has_room(); }, WakeSource::signal(signal_));
  }

  // Begins the next meeting, when there is room. The cell is the caller's to fill until post().
  SyncCell& open(Purpose purpose, int root = 0) {
    stamp_ = ++meeting_ << meeting_shift | static_cast<std::uint64_t>(purpose) << purpose_shift |
             static_cast<std::uint64_t>(root) << root_shift;
    return cell_of(member(), meeting_);
  }

  void post(Phase phase) {
    // Release: the cell's contents, and all that this member did to the others' buffers.
    cell_of(member(), meeting_)
        .stamp.store(stamp_ | static_cast<std::uint64_t>(phase), std::memory_order_release);
    if (signal_ != 0) [[unlikely]]
      signal_others();
    for (threads::Doorbell* doorbell : doorbells_) doorbell->ring();
  }

  // Spins for a moment after post(), and says whether all members have arrived.
  [[gnu::always_inline]] bool meet_briefly() {
    const std::uint64_t arrived = stamp_ | static_cast<std::uint64_t>(Phase::arrived);
    int polls = threads::crowded() ? 1 : brief_polls;
    for (int other = 0; other < size_; ++other) {
      while (cell(other).stamp.load(std::memory_order_acquire) != arrived) {
        if (--polls == 0) return false;
      }
    }
    attended_ = meeting_;
    return true;
  }

  // A condition, and its awaiter: some members have reached a phase of this meeting.
  struct Wait {
    bool operator()() {
      for (; next < end; ++next) {
        if (next != sync.member() && !sync.reached(next, phase)) return false;
      }
      return true;
    }
    bool await_ready() { return (*this)(); }
    void await_suspend(Task::Handle task) {
      task.promise().strand->wait_for(*this, WakeSource::signal(sync.signal_));
    }
    // Throws if one of them is in another collective.
    void await_resume() const {
      if (sync.mismatched_ >= 0) [[unlikely]]
        sync.refuse_mismatch();
      if (everyone) sync.attended_ = sync.meeting_;
    }

    TeamSync& sync;
    int next;
    int end;
    Phase phase;
    bool everyone;
  };
  Wait one(int member, Phase phase) { return {*this, member, member + 1, phase, false}; }
  Wait all(Phase phase) { return {*this, 0, size_, phase, true}; }

  // Of a member that has arrived at this meeting.
  const SyncCell& cell(int member) const { return cell_of(member, meeting_); }

  // Keeps the first error of a collective that goes on, so that no other rank is left waiting.
  void note(const Error& error) {
    if (!noted_) noted_ = error;
  }
  // A collective that ended with another error may have left one.
  void forget_noted() { noted_.reset(); }
  void throw_noted() {
    if (noted_) [[unlikely]]
      throw Error(*std::exchange(noted_, std::nullopt));
  }

 private:
  // From the low end a stamp holds phase, root, purpose and the number of the meeting.
  static constexpr int root_shift = 2;
  static constexpr int purpose_shift = 8;
  static constexpr int meeting_shift = 11;
  static constexpr int brief_polls = 512;
  static_assert(largest_team <= 1 << (purpose_shift - root_shift));

  SyncCell& cell_of(int member, std::uint64_t meeting) const {
    return rings_[member].cells[meeting % SyncRing::depth];
  }

  bool reached(int member, Phase phase) {
    const std::uint64_t difference = cell(member).stamp.load(std::memory_order_acquire) ^ stamp_;
    if (difference >> meeting_shift != 0) return false;
    if (difference >> root_shift == 0) [[likely]]
      return difference >= static_cast<std::uint64_t>(phase);
    mismatched_ = member;
    return true;
  }

  bool look_for_room();
  void signal_others();
  [[noreturn]] void refuse_mismatch();

  SyncRing* rings_;
  TeamPlace place_;
  int size_;
  int mismatched_ = -1;
  std::uint64_t meeting_ = 0;
  std::uint64_t attended_ = 0;  // every member is known to have arrived at this meeting
  std::uint64_t stamp_ = 0;
  std::uint64_t signal_ = 0;                   // one bit, the same for all members
  std::vector<threads::Doorbell*> doorbells_;  // the others'
  std::optional<Error> noted_;
  std::shared_ptr<const Teams> teams_;
  std::shared_ptr<Lane> lane_;
};

}  // namespace mpix::core::collectives
