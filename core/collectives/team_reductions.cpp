// How a team reduces: small operands on the way up its tree, and large ones in a slice for each
// member.
#include <algorithm>

#include "core/collectives/tree_reduction.hpp"

namespace mpix::core::collectives {
namespace {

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
  const TreeReduction tree(sync, from, reduction, scope);
  co_await sync.room();
  if (!tree.offer()) co_return;
  co_await tree.operands();
  tree.take(into);
}

}  // namespace

Task team_reduce(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction,
                 Scope scope) {
  const auto algorithm = TreeReduction::suits(sync, from) ? reduce_in_tree
                         : sync.lane().shared()           ? reduce_in_stages
                                                          : reduce_by_reference;
  return algorithm(sync, from, into, reduction, scope);
}

}  // namespace mpix::core::collectives
