// Reduce-scatter, with equal or unequal parts.
#include "core/collectives/algorithms.hpp"

namespace mpix::core::collectives {
namespace {

// From this average size on, the parts are worth a message each.
constexpr std::size_t least_direct_part = 1024;

// Every rank fetches all operands of its own part, and folds them in rank order.
Task reduce_scatter_directly(Invocation call, const Operation& operation, Buffer result) {
  Scratch room;
  const Buffer operands = room.like(result.slice(0, result.count * call.size()));
  const Parts of_rank(operands.slice(0, result.count));
  co_await exchange_with_all(call, operation.send, of_rank);
  const std::byte* right = of_rank(call.size() - 1).origin;
  for (int rank = call.size() - 2; rank >= 0; --rank) {
    operation.reduction->combine(of_rank(rank).origin, right, result.origin, result.count);
    right = result.origin;
  }
}

// Whether reduce_scatter_directly() would take some rank more than twice the room of its operand.
bool has_outsize_part(const Parts& parts, std::size_t total) {
  return std::any_of(parts.list.begin(), parts.list.end(), [&](const Buffer& part) {
    return part.count > 2 * total / parts.list.size();
  });
}

// The same result, from operands that are fetched a batch at a time, the highest rank's first.
Task reduce_scatter_in_batches(Invocation call, const Operation& operation, std::size_t total,
                               Buffer result) {
  // Ranks take their operands at different times, so no send may wait for another.
  std::vector<Pending> sent(call.size());
  for (int rank = 0; rank < call.size(); ++rank) {
    if (rank != call.rank()) sent[rank] = call.send(operation.send(rank), rank);
  }
  const int batch = static_cast<int>(
      std::min<std::size_t>(total / std::max<std::size_t>(result.count, 1), call.size()));
  Scratch room;
  const Parts slots(room.like(result.slice(0, result.count * batch)).slice(0, result.count));
  std::vector<Pending> received(batch);
  const auto fetch = [&](int rank) {
    if (rank >= 0 && rank != call.rank())
      received[rank % batch] = call.receive(slots(rank % batch), rank);
  };
  const int last = call.size() - 1;
  for (int rank = last; rank > last - batch; --rank) fetch(rank);
  for (int rank = last; rank >= 0; --rank) {
    const Buffer operand = rank == call.rank() ? operation.send(rank) : slots(rank % batch);
    if (rank != call.rank()) {
      const Outcome outcome = co_await received[rank % batch];
      check_exact(*call.sync, outcome.bytes, operand.bytes(), rank);
    }
    if (rank == last) {
      copy(operand, result, 0, result.bytes());
    } else {
      operation.reduction->apply(operand.origin, result.origin, result.count);
    }
    fetch(rank - batch);
  }
  for (int rank = 0; rank < call.size(); ++rank) co_await sent[rank];
}

}  // namespace

Buffer joined(const Parts& parts, int count) {
  std::size_t items = parts.first.count * count;
  for (int i = 0; i < count && !parts.regular(); ++i) items += parts(i).count;
  return parts(0).slice(0, items);
}

Task reduce_scatter(Invocation call, const Operation& operation) {
  TeamSync& sync = *call.sync;
  const Buffer from = joined(operation.send, call.size());
  const Buffer into = operation.receive.first;
  const Scope own_items{Scope::scattered, everyone, joined(operation.send, call.rank()).count};
  Scratch room;
  Buffer result = into;
  if (call.one_team()) {
    // In place, the result lands on items that other members are still reading.
    if (operation.in_place) result = room.like(into);
    co_await team_reduce(sync, from, result, *operation.reduction, own_items);
  } else if (from.bytes() < least_direct_part * call.size() ||
             2 * call.teams().count() <= call.size()) {
    // Teams send the whole operand twice in all, where direct messages send it once for each
    // member.
    const Buffer all = room.like(from);
    co_await reduce(call, from, all, *operation.reduction, everyone);
    result = all.slice(own_items.first, into.count);
  } else {
    const bool in_batches = has_outsize_part(operation.send, from.count);
    Tally<1> tally{
        {token_for(Collective::reduce_scatter, from.bytes(), 2 * from.count + in_batches)}};
    // The same way as the branch above would take.
    const bool apart = !operation.reduction->commutative() && !call.teams().in_rank_order();
    Task count =
        (apart ? reduce_apart : reduce)(call, tally.from(), tally.into(), tally.addition, everyone);
    co_await count;
    if (!tally.unanimous(call.size())) {
      note_disagreement(sync);
    } else if (in_batches) {
      // In place, the result lands on items that are still being sent.
      if (operation.in_place) result = room.like(into);
      co_await reduce_scatter_in_batches(call, operation, from.count, result);
    } else {
      co_await reduce_scatter_directly(call, operation, into);
    }
  }
  deliver(sync, result, into, call.rank());
}

}  // namespace mpix::core::collectives
