// Scan and exscan.
#include "core/collectives/algorithms.hpp"

namespace mpix::core::collectives {
namespace {

// After round k, `partial` covers the 2^k places that end with this one.
Task scan_by_doubling(Column column, Buffer from, Buffer into, const Reduction& reduction,
                      bool inclusive) {
  const Invocation& call = column.call;
  Scratch partial_room;
  Scratch room;
  const Buffer partial = inclusive ? into : partial_room.like(from);
  const Buffer theirs = room.like(from);
  deliver(*call.sync, from, partial, call.rank());
  for (int distance = 1; distance < column.size(); distance *= 2) {
    Pending sent;
    if (column.index() + distance < column.size())
      sent = column.send(partial, column.index() + distance);
    const int source = column.index() - distance;
    Pending received;
    if (source >= 0) received = column.receive(theirs, source);
    co_await sent;
    if (source < 0) continue;
    const Outcome outcome = co_await received;
    check_exact(*call.sync, outcome.bytes, theirs.bytes(), column.rank(source));
    if (outcome.bytes != theirs.bytes()) continue;
    reduction.apply(theirs.origin, partial.origin, partial.count);
    if (inclusive) continue;
    if (distance == 1) {
      copy(theirs, into, 0, into.bytes());
    } else {
      reduction.apply(theirs.origin, into.origin, into.count);
    }
  }
}

Scope scope_of(bool inclusive) { return {inclusive ? Scope::scan : Scope::exscan}; }

// Each team scans by itself. Their last members then know their teams' totals, and scan those.
Task scan_by_levels(Invocation call, Buffer from, Buffer into, const Reduction& reduction,
                    bool inclusive) {
  TeamSync& sync = *call.sync;
  const int last = sync.size() - 1;
  Scratch total_room;
  Scratch room;
  const Buffer total = sync.member() == last ? total_room.like(from) : no_buffer();
  const Buffer before = room.like(from);
  // In place, the scan overwrites the operand.
  if (!inclusive) copy(from, total, 0, total.bytes());
  co_await team_reduce(sync, from, into, reduction, scope_of(inclusive));
  if (sync.member() == last) {
    if (inclusive) copy(into, total, 0, total.bytes());
    if (!inclusive && last > 0) reduction.apply(into.origin, total.origin, total.count);
    const int slices = call.teams().largest();
    const Column column{call, Slicing(call.teams(), slices), slices - 1};
    co_await scan_by_doubling(column, total, before, reduction, false);
  }
  if (sync.team() == 0) co_return;
  co_await team_broadcast(sync, before, last);
  if (inclusive || sync.member() > 0) {
    reduction.apply(before.origin, into.origin, into.count);
  } else {
    copy(before, into, 0, into.bytes());
  }
}

}  // namespace

Task scan(Invocation call, Buffer from, Buffer into, const Reduction& reduction, bool inclusive) {
  if (call.one_team()) return team_reduce(*call.sync, from, into, reduction, scope_of(inclusive));
  return call.teams().largest() > 1 && call.teams().in_rank_order()
             ? scan_by_levels(call, from, into, reduction, inclusive)
             : scan_by_doubling({call}, from, into, reduction, inclusive);
}

}  // namespace mpix::core::collectives
