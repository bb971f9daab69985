// How a team reduces: small operands on the way up its tree, and large ones in a slice for each
// member.
#include <algorithm>

#include "core/collectives/folding.hpp"
#include "core/endpoint/region.hpp"

namespace mpix::core::collectives {
namespace {

// In a small team every member folds all operands, and in a large one slices would be too few.
std::size_t most_in_tree(int members) {
  const auto size = static_cast<std::size_t>(members);
  return std::min(std::max(Lane::least_pocket_room / size, 64 * size), Lane::least_pocket_room);
}

// A group's partial result follows that of its first child, in the pocket of its first member.
class TreeReduction {
 public:
  TreeReduction(TeamSync& sync, const Buffer& from, const Reduction& reduction)
      : sync_(sync), from_(from), reduction_(reduction) {}

  void offer() const {
    const Region operand(from_);
    std::byte* const pocket =
        in_cells() ? nullptr : sync_.next_pocket(stride() * sync_.own_team().tree().height());
    SyncCell& cell = sync_.open(Purpose::reduce, operand.bytes);
    if (!in_cells()) cell.put(sync_.lane().name_of(pocket));
    if (in_cells()) {
      operand.read(0, {cell.data, operand.bytes});
    } else {
      copy_for_other(from_, 0, bytes_at(pocket, operand.bytes), 0, operand.bytes);
    }
    sync_.post(0, [this](std::span<const int> children, SyncCell& group) {
      if (!in_cells()) group.put(sync_.cell(children[0]).get<std::uintptr_t>() + stride());
      fold(children, 0, from_.count, data_of(group));
    });
  }

  // The nodes that the member's result comes from must have arrived.
  void take(const Buffer& into, const Scope& scope) const {
    std::vector<int> in_groups;
    std::span<const int> nodes = sync_.top();
    if (scope.scans() && is_flat()) {
      nodes = nodes.first(sync_.member() + (scope.kind == Scope::scan ? 1 : 0));
    } else if (scope.scans()) {
      in_groups = sync_.own_team().tree().before(sync_.member());
      if (scope.kind == Scope::scan) in_groups.push_back(sync_.member());
      nodes = in_groups;
    }
    if (same_sizes(sync_, nodes) && scope.includes(sync_.member()))
      fold(nodes, scope.first, into.count, into);
  }

  bool is_flat() const { return std::ssize(sync_.top()) == sync_.size(); }

 private:
  bool in_cells() const { return from_.bytes() <= SyncCell::room; }
  std::size_t stride() const {
    return (from_.bytes() + threads::cache_line - 1) & -threads::cache_line;
  }
  Buffer data_of(const SyncCell& cell) const {
    return bytes_at(in_cells() ? cell.data : sync_.lane().find(cell.get<std::uintptr_t>()),
                    from_.bytes());
  }

  void fold(std::span<const int> nodes, std::size_t first, std::size_t count,
            const Buffer& result) const {
    if (count == 0) return;
    if (in_cells() && nodes.size() > 1) {
      const std::size_t offset = first * from_.type->size();
      if (!lies_packed(from_)) return fold_unpacked(nodes, offset, from_.slice(0, count), result);
      return fold_cells(sync_, nodes, offset, result.origin, count, combiner_of(reduction_));
    }
    const auto operands = [&](int index) { return data_of(sync_.cell(nodes[index])); };
    Folder(reduction_)
        .fold_into(operands, static_cast<int>(nodes.size()), first, from_.slice(0, count), result,
                   false);
  }

  // Ranks may lay the same items out differently, and must still fold them in the same order.
  void fold_unpacked(std::span<const int> nodes, std::size_t offset, const Buffer& model,
                     const Buffer& result) const {
    Scratch rooms[2];
    const std::array items{rooms[0].like(model), rooms[1].like(model)};
    const std::size_t bytes = model.bytes();
    const auto combine = [&](const std::byte* left, const std::byte* right, std::byte* both,
                             std::size_t count) {
      unpack({left, bytes}, items[0], 0);
      unpack({right, bytes}, items[1], 0);
      reduction_.apply(items[0].origin, items[1].origin, count);
      pack(items[1], 0, {both, bytes});
    };
    std::byte packed[SyncCell::room];
    fold_cells(sync_, nodes, offset, packed, model.count, combine);
    unpack({packed, bytes}, result, 0);
  }

  TeamSync& sync_;
  const Buffer& from_;
  const Reduction& reduction_;
};

// The member's share of the work, straight on the others' buffers.
void reduce_own_slice(TeamSync& sync, const Buffer& from, const Buffer& into,
                      const Reduction& reduction, const Scope& scope) {
  const int size = sync.size();
  const Slice slice =
      scope.kind == Scope::scattered
          ? Slice{scope.first, scope.first + into.count}
          : Slice::of(from, (sync.member() + size - std::max(scope.root, 0)) % size, size);
  const auto operands = [&](int member) { return sync.cell(member).get<Operands>().from; };
  // Whose result the fold goes to first.
  const int home = scope.kind == Scope::scattered ? sync.member()
                   : scope.root == everyone       ? size - 1
                                                  : scope.root;
  Folder folder(reduction);
  slice.for_pieces(from, [&](std::size_t first, const Buffer& model) {
    const auto results = [&](int member) {
      const auto theirs = sync.cell(member).get<Operands>();
      return Buffer{theirs.into, 0, theirs.from.type}.slice(first - scope.first, model.count);
    };
    if (scope.scans())
      return folder.scan(operands, results, size, scope.kind == Scope::scan, first, model);
    const Buffer result = results(home);
    folder.fold_into(operands, size, first, model, result,
                     home < size - 2 && operands(home).slice(first, 0).origin == result.origin);
    if (scope.kind != Scope::whole || scope.root != everyone) return;
    for (int member = 0; member < home; ++member)
      copy_for_other(result, 0, results(member), 0, model.bytes());
  });
}

Task reduce_by_reference(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction,
                         Scope scope) {
  co_await sync.room();
  sync.open(Purpose::reduce, from.bytes()).put(Operands{from, into.origin, scope.kind, scope.root});
  sync.post();
  co_await sync.all();
  if (!same_shapes(sync)) co_return;
  const auto share = [&] { reduce_own_slice(sync, from, into, reduction, scope); };
  co_await meet_after(sync, share);
}

Task reduce_in_tree(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction,
                    Scope scope) {
  const TreeReduction tree(sync, from, reduction);
  co_await sync.room();
  tree.offer();
  if (scope.root != everyone && scope.root != sync.member()) co_return;
  // In a large team, every arrival would wake all who wait.
  if (scope.scans() && tree.is_flat()) {
    sync.wake();
    co_await sync.predecessors();
  } else {
    co_await sync.all();
  }
  tree.take(into, scope);
}

}  // namespace

Task team_reduce(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction,
                 Scope scope) {
  const auto algorithm = from.bytes() <= SyncCell::room || from.bytes() <= most_in_tree(sync.size())
                             ? reduce_in_tree
                         : sync.lane().shared() ? reduce_in_stages
                                                : reduce_by_reference;
  return algorithm(sync, from, into, reduction, scope);
}

}  // namespace mpix::core::collectives
