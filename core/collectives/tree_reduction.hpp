// How a team reduces small operands: on the way up its tree.
#pragma once

#include "core/collectives/folding.hpp"
#include "core/endpoint/region.hpp"

namespace mpix::core::collectives {

// A group's partial result follows that of its first child, in the pocket of its first member.
class TreeReduction {
 public:
  // In a small team every member folds all operands, and in a large one slices would be too few.
  static bool suits(const TeamSync& sync, const Buffer& from) {
    const auto size = static_cast<std::size_t>(sync.size());
    return from.bytes() <= Lane::least_pocket_room &&
           (from.bytes() <= 64 * size || from.bytes() * size <= Lane::least_pocket_room);
  }

  TreeReduction(TeamSync& sync, const Buffer& from, const Reduction& reduction, const Scope& scope)
      : sync_(sync), from_(from), reduction_(reduction), scope_(scope), bytes_(from.bytes()) {}

  // Arrives at the meeting, and says whether the member has to stay for a result.
  [[gnu::always_inline]] bool offer() const {
    std::byte* const pocket =
        in_cells() ? nullptr : sync_.next_pocket(stride() * sync_.own_team().tree().height());
    if (!in_cells()) copy_for_other(from_, 0, bytes_at(pocket, bytes_), 0, bytes_);
    SyncCell& cell = sync_.open(Purpose::reduce, bytes_);
    if (in_cells()) {
      Region(from_).read(0, {cell.data, bytes_});
    } else {
      cell.put(sync_.lane().name_of(pocket));
    }
    sync_.post(0, [this](std::span<const int> children, SyncCell& group) {
      if (!in_cells()) group.put(sync_.cell(children[0]).get<std::uintptr_t>() + stride());
      fold(children, 0, from_.count, data_of(group));
    });
    if (needs_only_predecessors()) sync_.wake();
    return scope_.root == everyone || scope_.root == sync_.member();
  }

  // The wait for the nodes that the member's result comes from.
  auto operands() const {
    return needs_only_predecessors() ? sync_.predecessors(bytes_)
                                     : sync_.arrival_of(everyone, bytes_);
  }

  [[gnu::always_inline]] void take(const Buffer& into) const {
    std::vector<int> in_groups;
    std::span<const int> nodes = sync_.top();
    if (needs_only_predecessors()) {
      nodes = nodes.first(sync_.member() + (scope_.kind == Scope::scan ? 1 : 0));
    } else if (scope_.scans()) {
      in_groups = sync_.own_team().tree().before(sync_.member());
      if (scope_.kind == Scope::scan) in_groups.push_back(sync_.member());
      nodes = in_groups;
    }
    if (same_sizes(sync_, nodes) && scope_.includes(sync_.member()))
      fold(nodes, scope_.first, into.count, into);
  }

 private:
  // In a large team, every arrival would wake all who wait.
  bool needs_only_predecessors() const {
    return scope_.scans() && std::ssize(sync_.top()) == sync_.size();
  }
  bool in_cells() const { return bytes_ <= SyncCell::room; }
  std::size_t stride() const { return (bytes_ + threads::cache_line - 1) & -threads::cache_line; }
  Buffer data_of(const SyncCell& cell) const {
    return bytes_at(in_cells() ? cell.data : sync_.lane().find(cell.get<std::uintptr_t>()), bytes_);
  }

  void fold(std::span<const int> nodes, std::size_t first, std::size_t count,
            const Buffer& result) const;
  void fold_unpacked(std::span<const int> nodes, std::size_t offset, const Buffer& model,
                     const Buffer& result) const;

  TeamSync& sync_;
  const Buffer& from_;
  const Reduction& reduction_;
  const Scope& scope_;
  std::size_t bytes_;
};

}  // namespace mpix::core::collectives
