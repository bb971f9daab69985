// Gather and scatter. Only the root knows the sizes of the v forms, so each part chooses its own
// way: a small one travels in a bundle along the leaders' tree, and a large one goes directly.
#include "core/collectives/algorithms.hpp"
#include "core/collectives/sized_messages.hpp"

namespace mpix::core::collectives {
namespace {

// Up to this many ranks send to a root without being asked.
constexpr int most_unasked = 32;

// A bundle has an entry for each rank of some consecutive teams: this, and then the part's bytes.
struct Length {
  static constexpr std::size_t most = 1024;
  static Length of(const Buffer& part) {
    return {static_cast<std::uint16_t>(std::min(part.bytes(), most + 1))};
  }

  bool direct() const { return value > most; }
  std::size_t bundled() const { return direct() ? 0 : value; }

  std::uint16_t value = 0;
};
using Bundle = std::vector<std::byte>;

// Returns the room for the part, which lasts until the next entry is added.
Buffer add_entry(Bundle& bundle, Length length) {
  const std::size_t start = bundle.size();
  bundle.resize(start + sizeof length + length.bundled());
  std::memcpy(&bundle[start], &length, sizeof length);
  return bytes_at(bundle.data() + start + sizeof length, length.bundled());
}

// A bundle ends early if its sender was lost. Its missing parts are empty.
class BundleReader {
 public:
  explicit BundleReader(std::span<const std::byte> bundle) : rest_(bundle) {}

  std::pair<Length, Buffer> next() {
    Length length;
    if (rest_.empty()) return {length, no_buffer()};
    std::memcpy(&length, rest_.data(), sizeof length);
    const Buffer part = bytes_at(rest_.data() + sizeof length, length.bundled());
    rest_ = rest_.subspan(sizeof length + part.count);
    return {length, part};
  }
  std::span<const std::byte> take(int entries) {
    const std::byte* const start = rest_.data();
    for (int i = 0; i < entries; ++i) next();
    return {start, rest_.data()};
  }

 private:
  std::span<const std::byte> rest_;
};

// The entries of a leader's own team, for its members to fill or to take.
struct OwnEntries {
  void read(BundleReader& reader, int members) {
    lengths.resize(members);
    parts.list.resize(members);
    for (int member = 0; member < members; ++member)
      std::tie(lengths[member], parts.list[member]) = reader.next();
  }
  Buffer operator()(int member) const { return bytes_of(lengths[member]); }

  std::vector<Length> lengths;
  Parts parts;
};

// The leaders' tree, as one rank sees it.
struct Relay {
  Relay(const Invocation& call, int root)
      : origin(call.teams().place(root)),
        column(leaders(call, origin)),
        tree(column.tree(origin.team)),
        // A tree would spare the root nothing.
        used(call.size() - call.teams().size(origin.team) > 3) {}

  Range positions(Range teams) const {
    return {column.call.teams().start(teams.first), column.call.teams().start(teams.end)};
  }
  // For the root: whether a rank has a message of its own. It learns that as bundles pass.
  bool operator()(int rank) const {
    return used ? direct[rank] : column.call.teams().place(rank).team != origin.team;
  }

  const TeamPlace origin;
  const Column column;
  const BinomialTree tree;
  const bool used;
  std::vector<bool> direct{};
};

Task send_up(const Relay& relay, Buffer from) {
  TeamSync& sync = *relay.column.call.sync;
  const Length own = Length::of(from);
  const int members = sync.member() == 0 ? sync.size() : 0;
  OwnEntries entries{std::vector<Length>(members), {}};
  co_await team_gather(sync, bytes_of(own), entries, 0);
  Bundle bundle;
  for (const Length length : entries.lengths) add_entry(bundle, length);
  BundleReader reader(bundle);
  entries.read(reader, members);
  co_await team_gather(sync, own.direct() ? no_buffer() : from, entries.parts, 0);
  if (sync.member() != 0) co_return;
  for (int level = 0; level < relay.tree.levels(); ++level) {
    const int child = relay.tree.branch(level).head;
    if (child >= 0) co_await receive_sized(relay.column, bundle, child);
  }
  co_await send_sized(relay.column, bundle, relay.tree.parent());
}

Task receive_at_root(Relay& relay, PartOf into) {
  const Invocation& call = relay.column.call;
  relay.direct.resize(call.size());
  for (int level = 0; level < relay.tree.levels(); ++level) {
    const BinomialTree::Branch branch = relay.tree.branch(level);
    if (branch.head < 0) continue;
    Bundle bundle;
    co_await receive_sized(relay.column, bundle, branch.head);
    BundleReader reader(bundle);
    const Range positions = relay.positions(branch.nodes);
    for (int position = positions.first; position < positions.end; ++position) {
      const int rank = call.teams().rank_at(position);
      const auto entry = reader.next();
      relay.direct[rank] = entry.first.direct();
      deliver(*call.sync, entry.second, into(rank), rank);
    }
  }
}

Task gather_across_teams(Invocation call, Buffer from, PartOf into, int root) {
  TeamSync& sync = *call.sync;
  Relay relay(call, root);
  if (sync.team() != relay.origin.team) {
    if (relay.used) co_await send_up(relay, from);
    if (!relay.used || Length::of(from).direct()) co_await send_to_root(call, from, root);
    co_return;
  }
  const auto of_member = [&](int member) { return into(sync.rank_of(member)); };
  co_await team_gather(sync, from, of_member, relay.origin.member);
  if (call.rank() != root) co_return;
  if (relay.used) co_await receive_at_root(relay, into);
  co_await receive_from_each(call, into, relay);
}

Task send_from_root(Relay& relay, PartOf from) {
  const Invocation& call = relay.column.call;
  relay.direct.resize(call.size());
  for (int level = relay.tree.levels() - 1; level >= 0; --level) {
    const BinomialTree::Branch branch = relay.tree.branch(level);
    if (branch.head < 0) continue;
    Bundle bundle;
    const Range positions = relay.positions(branch.nodes);
    for (int position = positions.first; position < positions.end; ++position) {
      const int rank = call.teams().rank_at(position);
      const Length length = Length::of(from(rank));
      relay.direct[rank] = length.direct();
      copy(from(rank), add_entry(bundle, length), 0, length.bundled());
    }
    co_await send_sized(relay.column, bundle, branch.head);
  }
}

Task receive_down(const Relay& relay, Buffer into, Length& own) {
  TeamSync& sync = *relay.column.call.sync;
  Bundle bundle;
  OwnEntries entries;
  if (sync.member() == 0) {
    co_await receive_sized(relay.column, bundle, relay.tree.parent());
    BundleReader reader(bundle);
    entries.read(reader, sync.size());
    std::vector<std::span<const std::byte>> branches;
    for (int level = 0; level < relay.tree.levels(); ++level) {
      const Range positions = relay.positions(relay.tree.branch(level).nodes);
      branches.push_back(reader.take(positions.end - positions.first));
    }
    for (int level = relay.tree.levels() - 1; level >= 0; --level) {
      const int child = relay.tree.branch(level).head;
      if (child >= 0) co_await send_sized(relay.column, branches[level], child);
    }
  }
  co_await team_scatter(sync, entries, bytes_of(own), 0);
  co_await team_scatter(sync, entries.parts, into, 0);
}

Task scatter_across_teams(Invocation call, PartOf from, Buffer into, int root) {
  TeamSync& sync = *call.sync;
  Relay relay(call, root);
  if (sync.team() != relay.origin.team) {
    Length own;
    if (relay.used) co_await receive_down(relay, into, own);
    if (!relay.used || own.direct()) co_await call.receive(into, root);
    co_return;
  }
  if (call.rank() == root) {
    if (relay.used) co_await send_from_root(relay, from);
    co_await send_to_each(call, from, relay);
  }
  const auto of_member = [&](int member) { return from(sync.rank_of(member)); };
  co_await team_scatter(sync, of_member, into, relay.origin.member);
}

bool is_asked(int rank, int senders) { return rank != 0 && senders > most_unasked; }

using Start = Pending (Invocation::*)(const Buffer&, int) const;

Task with_each(Invocation call, Start start, PartOf parts, Callback<bool, int> wanted) {
  const int peers = call.communicator->peer_count();
  InFlight in_flight;
  for (int rank = 0; rank < peers; ++rank) {
    if (!wanted(rank)) continue;
    co_await in_flight.oldest();
    in_flight.add((call.*start)(parts(rank), rank));
    if (start == &Invocation::receive && is_asked(rank, peers))
      co_await call.send(no_buffer(), rank);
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

Task send_to_root(Invocation call, Buffer from, int root) {
  if (is_asked(call.rank(), call.size())) co_await call.receive(no_buffer(), root);
  co_await call.send(from, root);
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
