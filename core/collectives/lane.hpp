// The memory in which a team meets. It is private to the process if the team is one clique, and
// otherwise a block of the shared heap, which also has room to stage large data.
#pragma once

#include <array>
#include <atomic>
#include <cstring>

#include "core/collectives/team.hpp"
#include "net/shared_heap.hpp"

namespace mpix::core::collectives {

// Meetings reuse their memory after this many.
inline constexpr std::uint64_t lane_depth = 16;

// Written by one rank. The rest is published by the stamp, and does not change after that.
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

  std::atomic<std::uint64_t> stamp;
  std::size_t bytes;
  std::byte data[room];
};

// Processors fetch lines in pairs, so two writers never share a pair.
struct alignas(2 * threads::cache_line) SyncRing {
  std::array<SyncCell, lane_depth> cells;
};

// How many children of a group have come to each meeting.
struct alignas(2 * threads::cache_line) Arrivals {
  std::array<std::atomic<std::uint32_t>, lane_depth> counts;
};

// One place in a member's ring of chunks: see streams.hpp.
struct alignas(threads::cache_line) ChunkState {
  std::atomic<std::uint64_t> number;  // plus one
  std::atomic<int> readers;           // that have still to copy from it
};

// Every member reads it in each call, so it shares no line with what its maker allocates next.
class alignas(2 * threads::cache_line) Lane {
 public:
  static constexpr std::size_t chunk_bytes = 16 * 1024;
  static constexpr std::size_t stage_bytes = 128 * 1024;
  static constexpr std::size_t stages = 3;
  static constexpr std::size_t annex_bytes = 256;
  static constexpr std::size_t least_pocket_room = 8 * 1024;

  // Offsets from the start. Zeroed memory is a fresh lane.
  struct Layout {
    explicit Layout(const Team& team);

    std::size_t chunks;  // in each member's ring
    std::size_t pocket_room;
    std::size_t pocket_bytes;
    std::size_t rings, arrivals, chunk_states, zeroed, annexes, members, member_bytes, total;
  };

  explicit Lane(const Team& team);
  Lane(const Team& team, net::SharedHeap::Block block);

  bool shared() const { return pockets_.empty(); }

  // The most data that a member leaves in a pocket.
  std::size_t pocket_room() const { return layout_.pocket_room; }

  // One word of flags, and then a bit for each member: see TeamSync::enlist().
  std::atomic<std::uint64_t>* watchers() const { return at<std::atomic<std::uint64_t>>(0); }
  SyncRing* rings() const { return at<SyncRing>(layout_.rings); }
  // Groups are numbered from 0 here.
  Arrivals& arrivals(int group) const { return at<Arrivals>(layout_.arrivals)[group]; }

  // A *pocket* extends a member's cell. Each member has `lane_depth`, and alone may call this.
  std::byte* pocket(int member, std::size_t slot, std::size_t bytes);
  // An *annex* is a small pocket at a fixed place, which a reader can fetch along with the cell.
  std::byte* annex(int member, std::uint64_t meeting) const {
    return at<std::byte>(layout_.annexes) +
           (member * lane_depth + meeting % lane_depth) * annex_bytes;
  }
  // A place in a pocket, as every member understands it.
  std::uintptr_t name_of(const std::byte* place) const {
    return reinterpret_cast<std::uintptr_t>(place) - origin_;
  }
  std::byte* find(std::uintptr_t name) const {
    return reinterpret_cast<std::byte*>(origin_ + name);
  }

  // The rest is only in a shared lane.
  ChunkState& chunk_state(int member, std::uint64_t number) const {
    return at<ChunkState>(layout_.chunk_states)[member * layout_.chunks + number % layout_.chunks];
  }
  std::byte* chunk(int member, std::uint64_t number) const {
    return of_member(member) + stages * stage_bytes + number % layout_.chunks * chunk_bytes;
  }
  // For reductions.
  std::byte* stage(int member, std::uint64_t number) const {
    return of_member(member) + number % stages * stage_bytes;
  }

 private:
  struct alignas(2 * threads::cache_line) LinePair {
    std::byte bytes[2 * threads::cache_line];
  };
  struct alignas(2 * threads::cache_line) Pockets {
    std::array<std::vector<LinePair>, lane_depth> slots;
  };

  template <class Value>
  Value* at(std::size_t offset) const {
    return reinterpret_cast<Value*>(memory_.get() + offset);
  }
  std::byte* of_member(int member) const {
    return at<std::byte>(layout_.members + member * layout_.member_bytes);
  }

  Layout layout_;
  std::shared_ptr<std::byte> memory_;
  std::uintptr_t origin_ = 0;
  std::vector<Pockets> pockets_;  // a private lane makes each when it is first needed
};

}  // namespace mpix::core::collectives
