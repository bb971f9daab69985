// Reduce and allreduce. Only neighbouring runs of teams are ever
// combined, the lower on the left, so the order is fixed and all ranks get the same bits.
#include <bit>

#include "core/collectives/algorithms.hpp"
#include "core/collectives/connect.hpp"

namespace mpix::core::collectives {
namespace {

// From here on, halving the data saves more than its twice as many rounds cost.
constexpr std::size_t least_sliced = 32 * 1024;

void merge(const Reduction& reduction, const Buffer& own, const Buffer& theirs, bool own_first,
           const Buffer& result) {
  const Buffer& left = own_first ? own : theirs;
  const Buffer& right = own_first ? theirs : own;
  reduction.combine(left.origin, right.origin, result.origin, result.count);
}

// Gives a column a power of two of players: in each of the first few pairs, one plays for both.
class Players {
 public:
  Players(int teams, int root)
      : count(static_cast<int>(std::bit_floor<unsigned>(teams))),
        pairs_(teams - count),
        root_(root) {}

  bool paired(int team) const { return team < 2 * pairs_; }
  int player(int team) const { return paired(team) ? team / 2 : team - pairs_; }
  int team(int player) const {
    if (player >= pairs_) return player + pairs_;
    return root_ == 2 * player + 1 ? root_ : 2 * player;
  }

  const int count;

 private:
  int pairs_;
  int root_;
};

// The items that a player answers for when it has halved them for every bit below `limit`.
Buffer kept(Buffer items, int player, int limit) {
  for (int bit = 1; bit < limit; bit *= 2) {
    const std::size_t lower = items.count / 2;
    items = (player & bit) == 0 ? items.slice(0, lower) : items.slice(lower, items.count - lower);
  }
  return items;
}

// Recursive doubling; or with `halving` Rabenseifner's algorithm, which reduces ever smaller
// halves and then gathers them, on the team `root` or on everyone. Every rank needs `into`.
Task butterfly(Column column, Buffer from, Buffer into, const Reduction& reduction,
               bool halving = false, int root = everyone) {
  TeamSync& sync = *column.call.sync;
  const Players players(column.size(), root);
  const int team = column.index();
  const int player = players.player(team);
  if (players.team(player) != team) {
    co_await column.send(from, team ^ 1);
    if (root != everyone) co_return;
    const Outcome outcome = co_await column.receive(into, team ^ 1);
    check_exact(sync, outcome.bytes, into.bytes(), column.rank(team ^ 1));
    co_return;
  }

  Scratch room;
  // Bit 0 stands for the round within a pair, in which nothing is given back.
  for (int bit = players.paired(team) ? 0 : 1; bit < players.count; bit = std::max(2 * bit, 1)) {
    const int partner = bit == 0 ? team ^ 1 : players.team(player ^ bit);
    const int limit = halving ? 2 * bit : 0;
    Pending sent;
    if (bit != 0) sent = column.send(kept(from, player ^ bit, limit), partner);
    const Buffer result = kept(into, player, limit);
    const Buffer theirs = room.like(result);
    const Outcome outcome = co_await column.receive(theirs, partner);
    co_await sent;
    if (outcome.bytes == theirs.bytes()) {
      merge(reduction, kept(from, player, limit), theirs, team < partner, result);
    } else {
      check_exact(sync, outcome.bytes, theirs.bytes(), column.rank(partner));
    }
    from = into;
  }

  for (int bit = halving ? players.count / 2 : 0; bit > 0; bit /= 2) {
    const int partner = players.team(player ^ bit);
    const bool towards_root = root != everyone && ((player ^ players.player(root)) & bit) != 0;
    Pending received;
    if (!towards_root) received = column.receive(kept(into, player ^ bit, 2 * bit), partner);
    if (towards_root || root == everyone)
      co_await column.send(kept(into, player, 2 * bit), partner);
    if (towards_root) co_return;
    co_await received;
  }
  if (players.paired(team) && root == everyone) co_await column.send(into, team ^ 1);
}

Task allreduce_through_leaders(Invocation call, Buffer from, Buffer into,
                               const Reduction& reduction) {
  TeamSync& sync = *call.sync;
  const Scope on_leader{Scope::whole, 0};
  co_await team_reduce(sync, from, into, reduction, on_leader);
  if (sync.member() == 0) co_await butterfly(leaders(call), into, into, reduction);
  co_await team_broadcast(sync, into, 0);
}

Task allreduce_small(const Invocation& call, const Buffer& from, const Buffer& into,
                     const Reduction& reduction) {
  return call.sync->size() == 1 ? butterfly(leaders(call), from, into, reduction)
                                : allreduce_through_leaders(call, from, into, reduction);
}

// Nothing flows back down the tree of a small reduce, so tokens alone cannot settle whether all
// ranks have large data. A leader that has sends an empty message, then its token, and is owed
// an answer, which a parent with small data gives as well.
Task reduce_through_leaders(Invocation call, Buffer from, Buffer into, const Reduction& reduction,
                            TeamPlace root) {
  TeamSync& sync = *call.sync;
  const Column column = leaders(call, root);
  const Scope on_leader{Scope::whole, own_leader(call, root)};
  const bool leads = sync.member() == on_leader.root;
  Scratch partial;
  if (leads && sync.team() != root.team) into = partial.like(from);
  if (sync.size() > 1) {
    co_await team_reduce(sync, from, into, reduction, on_leader);
    from = into;
  }
  if (!leads) co_return;

  const BinomialTree tree = column.tree(root.team);
  Scratch room;
  for (int level = 0; level < tree.levels(); ++level) {
    const int child = tree.branch(level).head;
    if (child < 0) continue;
    const Buffer theirs = room.like(from);
    const Outcome outcome = co_await column.receive(theirs, child);
    if (outcome.bytes == 0) {
      std::uint64_t token = 0;
      const bool agreed = false;
      note_disagreement(sync);
      co_await column.receive(bytes_of(token), child);
      co_await column.send(bytes_of(agreed), child);
    } else if (outcome.bytes != theirs.bytes()) {
      check_exact(sync, outcome.bytes, theirs.bytes(), column.rank(child));
    } else {
      merge(reduction, from, theirs, sync.team() < child, into);
      from = into;
    }
  }
  if (tree.parent() >= 0) co_await column.send(from, tree.parent());
}

Task agree_along_tree(Invocation call, Tally<1>& tally, TeamPlace root, bool& agreed) {
  TeamSync& sync = *call.sync;
  const Column column = leaders(call, root);
  const int leader = own_leader(call, root);
  const Scope on_everyone;
  co_await team_reduce(sync, tally.from(), tally.into(), tally.addition, on_everyone);
  const bool team_agreed = agreed = tally.unanimous(sync.size());

  if (sync.member() == leader) {
    const BinomialTree tree = column.tree(root.team);
    unsigned asking = 0;
    for (int level = 0; level < tree.levels(); ++level) {
      const int child = tree.branch(level).head;
      if (child < 0) continue;
      std::uint64_t token = 0;
      const Outcome outcome = co_await column.receive(bytes_of(token), child);
      if (outcome.bytes == 0) {
        asking |= 1U << level;
        co_await column.receive(bytes_of(token), child);
      }
      agreed &= token == tally.own[0];
    }
    if (tree.parent() >= 0) {
      const std::uint64_t token = agreed ? tally.own[0] : 0;
      co_await column.send(no_buffer(), tree.parent());
      co_await column.send(bytes_of(token), tree.parent());
      co_await column.receive(bytes_of(agreed), tree.parent());
    }
    for (int level = tree.levels() - 1; level >= 0; --level) {
      if ((asking >> level & 1) != 0)
        co_await column.send(bytes_of(agreed), tree.branch(level).head);
    }
  }
  if (team_agreed) co_await team_broadcast(sync, bytes_of(agreed), leader);
}

// Each member reduces its slices for its team, and then along their columns.
Task reduce_in_slices(Invocation call, Buffer from, Buffer into, const Reduction& reduction,
                      int root) {
  TeamSync& sync = *call.sync;
  const TeamPlace origin = root == everyone ? TeamPlace{everyone} : call.teams().place(root);
  Tally<1> tally{{token_for(Collective::reduce, from.bytes(), from.count)}};
  bool agreed = false;
  if (root == everyone) {
    co_await allreduce_small(call, tally.from(), tally.into(), tally.addition);
    agreed = tally.unanimous(call.size());
  } else {
    co_await agree_along_tree(call, tally, origin, agreed);
  }
  if (!agreed) note_disagreement(sync);
  if (!agreed || from.bytes() == 0) co_return;

  const Slicing slicing = Slicing::of(call.teams(), from.bytes(), origin);
  const Range own = slicing.owned(sync.place());
  const Scope own_items{Scope::scattered, everyone, slicing.start(own.first, from.count)};
  const bool gets_result = root == everyone || root == call.rank();
  Scratch room;
  Buffer operand = slicing.cut(from, own);
  const Buffer result = gets_result ? slicing.cut(into, own) : room.like(operand);
  if (sync.size() > 1) {
    co_await team_reduce(sync, from, result, reduction, own_items);
    operand = result;
  }
  for (int slice = own.first; slice < own.end; ++slice) {
    const std::size_t first = slicing.start(slice, from.count) - own_items.first;
    const std::size_t count = slicing.cut(from, {slice, slice + 1}).count;
    const Column column{call, slicing, slice};
    co_await butterfly(column, operand.slice(first, count), result.slice(first, count), reduction,
                       true, origin.team);
  }

  if (sync.size() == 1) co_return;
  const auto place_of = [&](int member) {
    return slicing.cut(into, slicing.owned({sync.team(), member}));
  };
  if (root == everyone) {
    co_await team_allgather(sync, result, place_of);
  } else if (sync.team() == origin.team) {
    co_await team_gather(sync, result, place_of, origin.member);
  }
}

}  // namespace

// Teams whose ranks interleave would combine operands out of order, so every rank acts alone.
Task reduce_apart(Invocation call, Buffer from, Buffer into, const Reduction& reduction, int root) {
  TeamSync& usual = *call.sync;
  TeamSync alone(0);
  connect_alone(alone, *call.communicator);
  call.sync = &alone;
  co_await reduce(call, from, into, reduction, root);
  try {
    alone.throw_noted();
  } catch (const Error& error) {
    usual.note(error);
  }
}

Task reduce(Invocation call, Buffer from, Buffer into, const Reduction& reduction, int root) {
  if (call.one_team()) return team_reduce(*call.sync, from, into, reduction, {Scope::whole, root});
  if (!reduction.commutative() && !call.teams().in_rank_order()) {
    return reduce_apart(call, from, into, reduction, root);
  }
  if (from.bytes() < least_sliced) {
    if (root == everyone) return allreduce_small(call, from, into, reduction);
    // An empty message has a meaning of its own in that tree.
    if (from.bytes() != 0) {
      return reduce_through_leaders(call, from, into, reduction, call.teams().place(root));
    }
  }
  return reduce_in_slices(call, from, into, reduction, root);
}

}  // namespace mpix::core::collectives
