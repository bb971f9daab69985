// Barrier and broadcast.
#include "core/collectives/algorithms.hpp"
#include "core/collectives/sized_messages.hpp"

namespace mpix::core::collectives {
namespace {

// A binary tree sends everything twice at most, however deep it is, once its pipeline is full.
Task pipeline(Column column, Buffer data, int root) {
  constexpr std::size_t least_segment = 128 * 1024;
  const int size = column.size();
  const std::size_t segment = size <= 3 ? data.count : least_segment;
  const int node = (column.index() - root + size) % size;
  const auto piece = [&](std::size_t first) {
    return data.slice(first, std::min(segment, data.count - first));
  };
  const auto receive = [&](std::size_t first) {
    if (node == 0 || first >= data.count) return Pending();
    return column.receive(piece(first), ((node - 1) / 2 + root) % size);
  };
  InFlight sends;
  Pending next = receive(0);
  for (std::size_t first = 0; first < data.count; first += segment) {
    Pending current = std::exchange(next, receive(first + segment));
    co_await current;
    for (int child = 2 * node + 1; child < std::min(2 * node + 3, size); ++child) {
      co_await sends.oldest();
      sends.add(column.send(piece(first), (child + root) % size));
    }
  }
  co_await sends.drain();
}

// Every column carries a slice, and then the members of each team complete each other's copies.
Task broadcast_in_slices(Invocation call, Buffer data, std::size_t bytes, TeamPlace root) {
  TeamSync& sync = *call.sync;
  const bool is_root = call.rank() == call.teams().rank(root);
  // Slices are cut in bytes, and even a rank with too little room must pass its own on.
  const bool staged = !data.contiguous() || data.bytes() < bytes;
  Scratch room;
  const Buffer whole = staged ? room.bytes(bytes) : bytes_at(data.data(), bytes);
  if (staged && is_root) copy(data, whole, 0, bytes);

  const Slicing slicing = Slicing::of(call.teams(), bytes, root);
  const auto slices_of = [&](int member) {
    return slicing.cut(whole, slicing.owned({sync.team(), member}));
  };
  if (sync.team() == root.team)
    co_await team_scatter(sync, slices_of, slices_of(sync.member()), root.member);
  const Range own = slicing.owned(sync.place());
  for (int slice = own.first; slice < own.end; ++slice) {
    const Column column{call, slicing, slice};
    const Buffer piece = slicing.cut(whole, {slice, slice + 1});
    co_await pipeline(column, piece, root.team);
  }
  // The root's buffer may be read-only.
  Task rest = sync.team() == root.team ? team_broadcast(sync, whole, root.member)
                                       : team_allgather(sync, slices_of(sync.member()), slices_of);
  co_await rest;
  if (staged && !is_root) copy(whole, data, 0, std::min(bytes, data.bytes()));
}

// The head tells every rank how much the root has, so that all follow its choice of algorithm
// whatever their own counts are.
Task broadcast_across_teams(Invocation call, Buffer data, int root) {
  TeamSync& sync = *call.sync;
  const TeamPlace origin = call.teams().place(root);
  const int leader = own_leader(call, origin);
  SizedHead head(call.rank() == root ? data : no_buffer());
  if (sync.member() == leader) {
    const Column column = leaders(call, origin);
    const BinomialTree tree = column.tree(origin.team);
    if (tree.parent() >= 0) co_await column.receive(head.whole(), tree.parent());
    for (int level = tree.levels() - 1; level >= 0; --level) {
      const int child = tree.branch(level).head;
      if (child >= 0) co_await column.send(head.filled(), child);
    }
  }
  if (sync.size() > 1) {
    const Buffer notice = sync.member() == leader ? head.filled() : head.whole();
    co_await team_broadcast(sync, notice, leader, false);
  }

  check_exact(sync, head.bytes, data.bytes(), root);
  if (!head.holds_all()) {
    co_await broadcast_in_slices(call, data, head.bytes, origin);
  } else if (call.rank() != root) {
    unpack({head.data, std::min(head.bytes, data.bytes())}, data, 0);
  }
}

}  // namespace

// The leaders disseminate: after round k each has heard, through others, from 2^k teams.
Task barrier(Invocation call) {
  TeamSync& sync = *call.sync;
  co_await sync.room();
  sync.attend(Purpose::barrier);
  if (call.one_team() || sync.member() == 0) co_await sync.all();
  if (call.one_team()) co_return;

  const Column column = leaders(call);
  const int size = column.size();
  for (int distance = 1; distance < size && sync.member() == 0; distance *= 2) {
    Pending sent = column.send(no_buffer(), (column.index() + distance) % size);
    co_await column.receive(no_buffer(), (column.index() - distance + size) % size);
    co_await sent;
  }
  if (sync.size() > 1) co_await team_broadcast(sync, no_buffer(), 0);
}

Task broadcast(Invocation call, Buffer data, int root) {
  return call.one_team() ? team_broadcast(*call.sync, data, root)
                         : broadcast_across_teams(call, data, root);
}

}  // namespace mpix::core::collectives
