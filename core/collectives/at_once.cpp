// Barriers and reductions without a task.
#include "core/collectives/at_once.hpp"

#include "core/collectives/tree_reduction.hpp"
#include "core/messages/tasks.hpp"

namespace mpix::core::collectives {

bool barrier_at_once(Communicator& communicator) {
  TeamSync* sync = sync_at_once(communicator);
  if (sync == nullptr) return false;
  begin_at_once(communicator, *sync);
  sync->attend(Purpose::barrier);
  wait_for(communicator, sync->all());
  return true;
}

bool allreduce_at_once(Communicator& communicator, const std::byte* from, const Buffer& into,
                       Kernel kernel) {
  const std::size_t bytes = into.bytes();
  TeamSync* sync = bytes <= SyncCell::room ? sync_at_once(communicator) : nullptr;
  if (sync == nullptr) return false;
  begin_at_once(communicator, *sync);
  copy_bytes(sync->open(Purpose::reduce, bytes).data, from, bytes);
  sync->post(0, [&](std::span<const int> children, SyncCell& group) {
    fold_cells(*sync, children, 0, group.data, into.count, kernel);
  });
  wait_for(communicator, sync->all());
  if (same_sizes(*sync, sync->top()))
    fold_cells(*sync, sync->top(), 0, into.origin, into.count, kernel);
  sync->throw_noted();
  return true;
}

bool reduce_at_once(Communicator& communicator, const Buffer& from, const Buffer& into,
                    const Reduction& reduction, const Scope& scope) {
  TeamSync* sync = sync_at_once(communicator);
  if (sync == nullptr || !TreeReduction::suits(*sync, from)) return false;
  begin_at_once(communicator, *sync);
  const TreeReduction tree(*sync, from, reduction, scope);
  if (tree.offer()) {
    wait_for(communicator, tree.operands());
    tree.take(into);
  }
  sync->throw_noted();
  return true;
}

void move_the_rest(Communicator& communicator, TeamSync& sync, const Movement& movement) {
  run(communicator, team_move(sync, movement));
}

}  // namespace mpix::core::collectives
