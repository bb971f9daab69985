// Gather and scatter. Only the root knows the sizes of the v forms, so each part chooses its own
// way: a small one travels in a record along the leaders' tree, and a large one goes directly.
#include "core/collectives/algorithms.hpp"

namespace mpix::core::collectives {
namespace {

struct Record {
  static constexpr std::size_t room = 127;

  void fill(const Buffer& part) {
    bytes = static_cast<std::uint8_t>(std::min(part.bytes(), room + 1));
    if (!direct()) pack(part, 0, {data, bytes});
  }
  bool direct() const { return bytes > room; }
  Buffer contents() const { return bytes_at(data, bytes); }

  std::uint8_t bytes = room + 1;
  std::byte data[room]{};
};

// The records that pass through this rank: one for each rank of its subtree, if it is a leader.
class Relay {
 public:
  Relay(const Invocation& call, int root)
      : origin(call.teams().place(root)),
        column(leaders(call, origin)),
        tree(column.tree(origin.team)),
        leader(column.slicing.owner(0, column.index())),
        // A tree would spare the root nothing.
        used(call.size() - teams().size(origin.team) > 3),
        first_(teams().start(tree.subtree().first)) {
    if (!used || call.sync->member() != leader) return;
    const int count = teams().start(tree.subtree().end) - first_;
    records_ = reinterpret_cast<Record*>(room_.bytes(count * sizeof(Record)).origin);
    std::uninitialized_default_construct_n(records_, count);
  }

  Record& record(TeamPlace place) const {
    return records_[teams().start(place.team) + place.member - first_];
  }
  Buffer records(Range of_teams) const {
    const int count = teams().start(of_teams.end) - teams().start(of_teams.first);
    return bytes_at(&record({of_teams.first, 0}), count * sizeof(Record));
  }
  // As a PartOf, for the leader's own team.
  Buffer operator()(int member) const { return bytes_of(record({column.index(), member})); }

  // At the root: whether a rank's part is in a record, or in a message of its own.
  bool recorded(int rank) const { return outside(rank) && !direct(rank); }
  bool direct(int rank) const {
    return outside(rank) && (!used || record(teams().place(rank)).direct());
  }

  Task up() const {
    for (int level = 0; level < tree.levels(); ++level) {
      const BinomialTree::Branch branch = tree.branch(level);
      if (branch.head >= 0) co_await column.receive(records(branch.nodes), branch.head);
    }
    if (tree.parent() >= 0) co_await column.send(records(tree.subtree()), tree.parent());
  }

  Task down() const {
    if (tree.parent() >= 0) co_await column.receive(records(tree.subtree()), tree.parent());
    for (int level = tree.levels() - 1; level >= 0; --level) {
      const BinomialTree::Branch branch = tree.branch(level);
      if (branch.head >= 0) co_await column.send(records(branch.nodes), branch.head);
    }
  }

  const TeamPlace origin;
  const Column column;
  const BinomialTree tree;
  const int leader;
  const bool used;

 private:
  const Teams& teams() const { return column.call.teams(); }
  bool outside(int rank) const { return teams().place(rank).team != origin.team; }

  int first_;
  Scratch room_;
  Record* records_ = nullptr;
};

Task team_scatter(TeamSync& sync, PartOf from, Buffer into, int root) {
  const auto take = [&](int, PartOf roots) {
    deliver(sync, roots(sync.member()), into, sync.rank_of(root));
  };
  co_await team_share(sync, from, root, take);
}

Task gather_across_teams(Invocation call, Buffer from, PartOf into, int root) {
  TeamSync& sync = *call.sync;
  const Relay relay(call, root);
  if (sync.team() != relay.origin.team) {
    Record record;
    if (relay.used) {
      record.fill(from);
      co_await team_gather(sync, bytes_of(record), relay, relay.leader);
      if (sync.member() == relay.leader) co_await relay.up();
    }
    if (record.direct()) co_await call.send(from, root);
    co_return;
  }

  const auto of_member = [&](int member) { return into(sync.rank_of(member)); };
  co_await team_gather(sync, from, of_member, relay.leader);
  if (call.rank() != root) co_return;
  if (relay.used) co_await relay.up();
  for (int rank = 0; rank < call.size(); ++rank) {
    if (!relay.recorded(rank)) continue;
    deliver(sync, relay.record(call.teams().place(rank)).contents(), into(rank), rank);
  }
  const auto direct = [&](int rank) { return relay.direct(rank); };
  co_await receive_from_each(call, into, direct);
}

Task scatter_across_teams(Invocation call, PartOf from, Buffer into, int root) {
  TeamSync& sync = *call.sync;
  const Relay relay(call, root);
  if (sync.team() != relay.origin.team) {
    Record record;
    if (relay.used) {
      if (sync.member() == relay.leader) co_await relay.down();
      co_await team_scatter(sync, relay, bytes_of(record), relay.leader);
    }
    if (record.direct()) {
      co_await call.receive(into, root);
    } else {
      deliver(sync, record.contents(), into, root);
    }
    co_return;
  }

  if (call.rank() == root) {
    if (relay.used) {
      for (int rank = 0; rank < call.size(); ++rank) {
        relay.record(call.teams().place(rank)).fill(from(rank));
      }
      co_await relay.down();
    }
    const auto direct = [&](int rank) { return relay.direct(rank); };
    co_await send_to_each(call, from, direct);
  }
  const auto of_member = [&](int member) { return from(sync.rank_of(member)); };
  co_await team_scatter(sync, of_member, into, relay.leader);
}

using Start = Pending (Invocation::*)(const Buffer&, int) const;

Task with_each(Invocation call, Start start, PartOf parts, Callback<bool, int> wanted) {
  InFlight in_flight;
  for (int rank = 0; rank < call.communicator->peer_count(); ++rank) {
    if (!wanted(rank)) continue;
    co_await in_flight.oldest();
    in_flight.add((call.*start)(parts(rank), rank));
  }
  co_await in_flight.drain();
}

}  // namespace

Task send_to_each(Invocation call, PartOf from, Callback<bool, int> wanted) {
  return with_each(call, &Invocation::send, from, wanted);
}

Task receive_from_each(Invocation call, PartOf into, Callback<bool, int> wanted) {
  return with_each(call, &Invocation::receive, into, wanted);
}

Task gather(Invocation call, Buffer from, PartOf into, int root) {
  return call.one_team() ? team_gather(*call.sync, from, into, root)
                         : gather_across_teams(call, from, into, root);
}

Task scatter(Invocation call, PartOf from, Buffer into, int root) {
  return call.one_team() ? team_scatter(*call.sync, from, into, root)
                         : scatter_across_teams(call, from, into, root);
}

}  // namespace mpix::core::collectives
