// Blocking collectives that need one meeting of one team, and cost less than a task would add.
// Each takes the steps of its task without one, or else does nothing and returns false. So the
// ranks of a call need not agree on which of the two they use.
#pragma once

#include "core/collectives/offers.hpp"
#include "core/collectives/state.hpp"
#include "core/progress/waiter.hpp"

namespace mpix::core::collectives {

// The blocking TeamSync, if its team is all of the communicator and it has room for a meeting. That
// of an intercommunicator is never connected.
[[gnu::always_inline]] inline TeamSync* sync_at_once(Communicator& communicator) {
  CollectiveState* state = checking ? nullptr : communicator.collectives.get();
  if (state == nullptr) return nullptr;
  TeamSync& sync = state->blocking_sync();
  return sync.size() == communicator.size() && sync.size() > 1 && sync.has_room() ? &sync : nullptr;
}

// After this, the call must be carried out.
inline void begin_at_once(Communicator& communicator, TeamSync& sync) {
  communicator.collectives->next_tag();
  sync.forget_noted();
}

template <class Condition>
[[gnu::noinline]] void wait_slowly(Communicator& communicator, TeamSync& sync,
                                   Condition condition) {
  Waiter waiter(&communicator.endpoint());
  waiter.watch(&sync);
  do {
    waiter.step();
  } while (!condition());
}

template <class Condition>
[[gnu::always_inline]] inline void wait_for(Communicator& communicator,
                                            TeamSync::Wait<Condition> wait) {
  if (!wait.await_ready()) wait_slowly(communicator, wait.sync, wait.condition);
  wait.await_resume();
}

bool barrier_at_once(Communicator& communicator);
// For a built-in type.
bool allreduce_at_once(Communicator& communicator, const std::byte* from, const Buffer& into,
                       Kernel kernel);
// As team_reduce().
bool reduce_at_once(Communicator& communicator, const Buffer& from, const Buffer& into,
                    const Reduction& reduction, const Scope& scope);

// For a reader that finds a stream or a loan.
void move_the_rest(Communicator& communicator, TeamSync& sync, const Movement& movement);

// As team_move(), on the sync from sync_at_once(). out(reader) and in(writer) give Regions.
template <class Out, class In>
[[gnu::always_inline]] inline bool move_at_once(Communicator& communicator, TeamSync& sync,
                                                Route route, const Out& out, const In& in) {
  const int own = sync.member();
  const Offer offer(sync, route, out);
  if (offer.way() == Way::stream || offer.way() == Way::loan ||
      (route.keeps(own) && out(own).bytes != in(own).bytes)) {
    return false;
  }
  begin_at_once(communicator, sync);
  const auto buffer_in = [in](int writer) { return in(writer).buffer(); };
  const bool exact = route.purpose == Purpose::broadcast;
  const Movement movement{.route = route, .into_parts = buffer_in, .exact = exact, .offered = true};
  offer.post(movement);
  if (route.keeps(own) && out(own).data != in(own).data)
    copy_bytes(in(own).data, out(own).data, in(own).bytes);
  if (!route.reads(own)) return true;

  wait_for(communicator, arrival_of_writers(sync, route, in));
  bool all_copied = true;
  for_others(
      sync, route.writer, [&](int writer) __attribute__((always_inline)) {
        all_copied = all_copied && way_of(sync, writer) <= Way::pocket;
        if (!all_copied) return;
        const OfferedPart part(sync, route, writer);
        const Region into = in(writer);
        check_part(sync, exact, writer, part.bytes, into.bytes);
        part.copy_into(into);
      });
  if (!all_copied) move_the_rest(communicator, sync, movement);
  sync.throw_noted();
  return true;
}

}  // namespace mpix::core::collectives
