// Lays out a lane.
#include "core/collectives/lane.hpp"

#include <algorithm>
#include <bit>

#include "threads/bulk_copy.hpp"

namespace mpix::core::collectives {
namespace {

constexpr std::size_t page = 4096;
// The rings of chunks of all members together, unless that leaves each too few.
constexpr std::size_t ring_budget = 8 << 20;
// Likewise, the pockets of one meeting.
constexpr std::size_t pocket_budget = 128 << 10;

std::size_t round_up(std::size_t bytes, std::size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

}  // namespace

// A pocket holds an operand and a partial result for each level, or a table of the parts' offsets.
Lane::Layout::Layout(const Team& team)
    : chunks(
          std::bit_floor(std::clamp<std::size_t>(ring_budget / chunk_bytes / team.size(), 4, 32))),
      pocket_room(
          std::clamp(pocket_budget / team.size(), least_pocket_room, 4 * least_pocket_room)),
      pocket_bytes(round_up(std::max({pocket_room, least_pocket_room * team.tree().height(),
                                      team.size() * sizeof(std::size_t)}),
                            page)),
      rings(round_up((2 + team.size() / 64) * sizeof(std::uint64_t), alignof(SyncRing))),
      arrivals(rings + team.tree().nodes() * sizeof(SyncRing)),
      chunk_states(arrivals + (team.tree().nodes() - team.size()) * sizeof(Arrivals)),
      zeroed(chunk_states + team.size() * chunks * sizeof(ChunkState)),
      annexes(round_up(zeroed, alignof(SyncRing))),
      members(round_up(annexes + team.size() * lane_depth * annex_bytes, page) +
              threads::staging_offset),
      member_bytes(stages * stage_bytes + chunks * chunk_bytes + lane_depth * pocket_bytes),
      total(members + team.size() * member_bytes) {}

// It has no chunks, and its annexes are touched only when they are used.
Lane::Lane(const Team& team) : layout_(team), pockets_(team.size()) {
  layout_.annexes = round_up(layout_.chunk_states, sizeof(LinePair));
  const std::size_t bytes = layout_.annexes + team.size() * lane_depth * annex_bytes;
  const std::shared_ptr<LinePair[]> lines(new LinePair[bytes / sizeof(LinePair)]);
  memory_ = {lines, lines[0].bytes};
  std::memset(memory_.get(), 0, layout_.annexes);
}

Lane::Lane(const Team& team, net::SharedHeap::Block block)
    : layout_(team),
      memory_(std::move(block)),
      origin_(reinterpret_cast<std::uintptr_t>(memory_.get())) {}

std::byte* Lane::pocket(int member, std::size_t slot, std::size_t bytes) {
  if (shared()) return of_member(member + 1) - (slot + 1) * layout_.pocket_bytes;
  std::vector<LinePair>& pocket = pockets_[member].slots[slot];
  if (bytes > pocket.size() * sizeof(LinePair)) [[unlikely]]
    pocket = std::vector<LinePair>(std::bit_ceil((bytes - 1) / sizeof(LinePair) + 1));
  return pocket.front().bytes;
}

}  // namespace mpix::core::collectives
