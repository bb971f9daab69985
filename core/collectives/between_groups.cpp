// The collectives on intercommunicators. Where a whole group contributes or receives the same, it
// does so through its rank 0, with a collective on its local part.
#include "core/collectives/algorithms.hpp"

namespace mpix::core::collectives {
namespace {

constexpr auto every_rank = [](int) { return true; };

Task swap_between_leaders(Invocation across, Buffer from, Buffer into) {
  if (across.rank() != 0) co_return;
  Pending sent = across.send(from, 0);
  const Outcome outcome = co_await across.receive(into, 0);
  check_exact(*across.sync, outcome.bytes, into.bytes(), 0);
  co_await sent;
}

Task as_root(Invocation across, const Operation& operation) {
  const Buffer data = operation.receive.first;
  if (operation.kind == Collective::broadcast) {
    const std::size_t bytes = data.bytes();
    co_await across.send(bytes_of(bytes), 0);
    co_await across.send(data, 0);
  } else if (operation.kind == Collective::gather) {
    co_await receive_from_each(across, operation.receive, every_rank);
  } else if (operation.kind == Collective::scatter) {
    co_await send_to_each(across, operation.send, every_rank);
  } else {
    const Outcome outcome = co_await across.receive(data, 0);
    check_exact(*across.sync, outcome.bytes, data.bytes(), 0);
  }
}

// Rank 0 passes on what the root sent, even if its own count is another.
Task receive_broadcast(Invocation across, Invocation local, Buffer data, int root) {
  Scratch room;
  Buffer passed = data;
  if (local.rank() == 0) {
    std::size_t bytes = 0;
    co_await across.receive(bytes_of(bytes), root);
    check_exact(*local.sync, bytes, data.bytes(), root);
    if (bytes != data.bytes()) passed = room.bytes(bytes);
    co_await across.receive(passed, root);
  }
  co_await broadcast(local, passed, 0);
  deliver(*local.sync, passed, data, root);
}

Task allgather_between(Invocation across, Invocation local, const Operation& operation) {
  const PackedParts packed(operation.receive, across.communicator->peer_count());
  if (local.rank() == 0) {
    Pending sent = across.send(operation.send.first, 0);
    co_await receive_from_each(across, packed, every_rank);
    co_await sent;
  } else {
    co_await send_to_root(across, operation.send.first, 0);
  }
  co_await broadcast(local, packed.all(), 0);
  packed.unpack(operation.receive);
}

Task reduce_between(Invocation across, Invocation local, const Operation& operation) {
  const bool scattered = operation.kind == Collective::reduce_scatter;
  const Buffer from = joined(operation.send, scattered ? local.size() : 1);
  const Buffer into = operation.receive.first;
  const auto on_leader = [&](Scratch& room) {
    return room.like(from.slice(0, local.rank() == 0 ? from.count : 0));
  };
  Scratch own_room;
  const bool alone = local.size() == 1;
  const Buffer own = alone ? from : on_leader(own_room);
  if (!alone) co_await reduce(local, from, own, *operation.reduction, 0);

  if (operation.kind == Collective::reduce) {
    if (local.rank() == 0) co_await across.send(own, operation.root);
  } else if (!scattered) {
    co_await swap_between_leaders(across, own, into);
    if (!alone) co_await broadcast(local, into, 0);
  } else {
    Scratch their_room;
    const Buffer theirs = on_leader(their_room);
    co_await swap_between_leaders(across, own, theirs);
    // The parts lie in the result as they do in the operand.
    const auto part_of = [&](int rank) {
      const Buffer part = operation.send(rank);
      return Buffer{theirs.origin + (part.origin - from.origin), part.count, part.type};
    };
    co_await scatter(local, part_of, into, 0);
  }
}

}  // namespace

Task between_groups(Invocation across, Invocation local, const Operation& operation) {
  const int root = operation.root;
  if (root == MPI_PROC_NULL) co_return;
  if (root == MPI_ROOT) {
    co_await as_root(across, operation);
    co_return;
  }
  switch (operation.kind) {
    case Collective::barrier:
      if (local.size() > 1) co_await barrier(local);
      co_await swap_between_leaders(across, no_buffer(), no_buffer());
      if (local.size() > 1) co_await broadcast(local, no_buffer(), 0);
      break;
    case Collective::broadcast:
      co_await receive_broadcast(across, local, operation.receive.first, root);
      break;
    case Collective::gather: co_await send_to_root(across, operation.send.first, root); break;
    case Collective::scatter: co_await across.receive(operation.receive.first, root); break;
    case Collective::allgather: co_await allgather_between(across, local, operation); break;
    case Collective::alltoall:
      co_await exchange_with_all(across, operation.send, operation.receive);
      break;
    default: co_await reduce_between(across, local, operation);
  }
}

}  // namespace mpix::core::collectives
