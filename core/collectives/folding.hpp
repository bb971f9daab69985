// Combines operands that lie in cells, pockets, stages or other members' buffers, always in order.
#pragma once

#include <bit>

#include "core/collectives/in_team.hpp"
#include "core/datatype/scratch.hpp"

namespace mpix::core::collectives {

// Whether packed bytes can stand for items like these.
inline bool lies_packed(const Buffer& items) {
  return items.type->dense() && items.type->true_lower_bound() == 0;
}

// Operands are numbered from 0. One may have another layout than the result, or be packed bytes.
// `first` is the item of each at which a call begins.
class Folder {
 public:
  explicit Folder(const Reduction& reduction) : reduction_(reduction) {}

  // Folds from the right, as users' functions do best. The result may be one of the operands, if
  // that is one of the last two.
  void fold(PartOf operands, int count, std::size_t first, const Buffer& result);
  // The same for a result in any layout, which may be any operand. `model` has the count of items,
  // and the layout that the op knows.
  void fold_into(PartOf operands, int count, std::size_t first, const Buffer& model,
                 const Buffer& result, bool may_overlap);
  // Gives each result the fold of the operands up to its own, or up to the one before. Results
  // begin at their first item, and may be the operands.
  void scan(PartOf operands, PartOf results, int count, bool inclusive, std::size_t first,
            const Buffer& model);

 private:
  const std::byte* operand(PartOf operands, int index, std::size_t first, const Buffer& model);

  const Reduction& reduction_;
  Scratch converted_[2];
  Scratch partial_[2];
};

inline auto combiner_of(const Reduction& reduction) {
  return [&reduction](auto... arguments) { reduction.combine(arguments...); };
}

// For two cells or more, if their data lies packed. It takes pairs, and then pairs of those, so
// that a sum is rounded as recursive doubling rounds it.
template <class Combine>
void fold_cells(const TeamSync& sync, std::span<const int> nodes, std::size_t offset,
                std::byte* result, std::size_t count, const Combine& combine) {
  const std::size_t half = std::bit_floor(nodes.size() - 1);
  alignas(std::max_align_t) std::byte spare[2][SyncCell::room];
  const auto side = [&](std::span<const int> part, std::byte* room) -> const std::byte* {
    if (part.size() == 1) return sync.cell(part[0]).data + offset;
    fold_cells(sync, part, offset, room, count, combine);
    return room;
  };
  combine(side(nodes.first(half), spare[0]), side(nodes.subspan(half), spare[1]), result, count);
}

void note_other_size(TeamSync& sync);
// Notes an error unless these nodes, which have arrived, have as many bytes as this member.
[[gnu::always_inline]] inline bool same_sizes(TeamSync& sync, std::span<const int> nodes) {
  const std::size_t bytes = sync.cell(sync.member()).bytes;
  for (const int node : nodes) {
    if (sync.cell(node).bytes == bytes) [[likely]]
      continue;
    note_other_size(sync);
    return false;
  }
  return true;
}

// What a member shows of an operand that is too large for its pocket.
struct Operands {
  Buffer from;
  std::byte* into = nullptr;  // null where no result is wanted, or perhaps MPI_BOTTOM
  Scope::Kind kind{};
  int root = 0;
};
// Like same_sizes(). All members come to the same answer, and then either all go on or none does.
bool same_shapes(TeamSync& sync);

// Does a member's share of the work and meets the others, even if it fails. Then all note an error.
Task meet_after(TeamSync& sync, Callback<void> share);

// Items that one of several members works on, in whole cache lines.
struct Slice {
  static Slice of(const Buffer& items, int index, int members);

  // Calls action(first item, items like those) for pieces that stay in the first-level cache.
  template <class Action>
  void for_pieces(const Buffer& model, Action action) const {
    const std::size_t items = std::max<std::size_t>(8 * 1024 / model.type->size(), 1);
    for (std::size_t next = first; next < end; next += items)
      action(next, model.slice(0, std::min(items, end - next)));
  }

  std::size_t first;
  std::size_t end;
};

// team_reduce() for large operands in a shared lane.
Task reduce_in_stages(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction,
                      Scope scope);

}  // namespace mpix::core::collectives
