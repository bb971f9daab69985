// What an algorithm needs to exchange messages: one call's tag, and the choice of who sends.
#pragma once

#include <algorithm>

#include "core/collectives/binomial_tree.hpp"
#include "core/collectives/in_team.hpp"
#include "core/collectives/wire.hpp"
#include "core/datatype/scratch.hpp"

namespace mpix::core::collectives {

// One call of a collective, on one rank. Its messages carry its tag, and two ranks
// post the sends and receives between them in the same order.
struct Invocation {
  int rank() const { return communicator->rank(); }
  int size() const { return communicator->size(); }
  const Teams& teams() const { return sync->teams(); }
  bool one_team() const { return sync->size() == size(); }

  Pending send(const Buffer& data, int to) const {
    return send_part(*communicator, data, {to, tag, ContextKind::collective});
  }
  Pending receive(const Buffer& into, int from) const {
    return receive_part(*communicator, into, {from, tag, ContextKind::collective});
  }

  Communicator* communicator = nullptr;
  TeamSync* sync = nullptr;  // for an intercommunicator, that of its local part
  int tag = 0;
};

// Keeps the latest few of many operations under way, so that memory and bursts stay bounded.
class InFlight {
 public:
  // Await it before add().
  Pending& oldest() { return pending_[added_ % pending_.size()]; }
  void add(Pending pending) { pending_[added_++ % pending_.size()] = std::move(pending); }
  Task drain();

 private:
  std::array<Pending, 64> pending_;
  std::size_t added_ = 0;
};

// Cuts data into slices and deals them to the members of every team. The owners of one slice, one
// in each team, form a column. With a single slice the owners are the leaders.
class Slicing {
 public:
  // In the team of `root`, the root owns the first slice.
  explicit Slicing(const Teams& teams, int slices = 1, TeamPlace root = {})
      : teams_(&teams), slices_(slices), root_(root) {}
  // As many slices as keep the largest team busy, if each still has enough to send.
  static Slicing of(const Teams& teams, std::size_t bytes, TeamPlace root = {}) {
    constexpr std::size_t least_slice = 16 * 1024;
    return Slicing(
        teams, static_cast<int>(std::clamp<std::size_t>(bytes / least_slice, 1, teams.largest())),
        root);
  }

  int owner(int slice, int team) const {
    if (slice == 0) return shift(team);
    return (slice * teams_->size(team) / slices_ + shift(team)) % teams_->size(team);
  }
  int rank(int slice, int team) const { return teams_->rank({team, owner(slice, team)}); }

  Range owned(TeamPlace place) const {
    const int size = teams_->size(place.team);
    const int index = (place.member + size - shift(place.team)) % size;
    return {(index * slices_ + size - 1) / size, ((index + 1) * slices_ + size - 1) / size};
  }

  std::size_t start(int slice, std::size_t total) const {
    return share_before(slice, slices_, total);
  }
  // The items of `whole` in some slices.
  Buffer cut(const Buffer& whole, Range slices) const {
    const std::size_t first = start(slices.first, whole.count);
    return whole.slice(first, start(slices.end, whole.count) - first);
  }

 private:
  int shift(int team) const { return team == root_.team ? root_.member : 0; }

  const Teams* teams_;
  int slices_;
  TeamPlace root_;
};

// The owners of one slice, addressed by team. Without a slicing it is all ranks, addressed by rank.
struct Column {
  int size() const { return slicing ? call.teams().count() : call.size(); }
  int index() const { return slicing ? call.sync->team() : call.rank(); }
  int rank(int team) const { return slicing ? slicing->rank(slice, team) : team; }
  BinomialTree tree(int root) const { return {index(), size(), root}; }
  Pending send(const Buffer& data, int team) const { return call.send(data, rank(team)); }
  Pending receive(const Buffer& into, int team) const { return call.receive(into, rank(team)); }

  Invocation call;
  std::optional<Slicing> slicing{};
  int slice = 0;
};

// A team's leader is its first member, or the root in the root's team.
inline Column leaders(const Invocation& call, TeamPlace root = {}) {
  return {call, Slicing(call.teams(), 1, root)};
}
inline int own_leader(const Invocation& call, TeamPlace root) {
  return call.sync->team() == root.team ? root.member : 0;
}

// Ranks that disagree on a size could choose different algorithms, and wait for each other for
// ever. So an algorithm for large data first runs the one for small data on tokens that stand for
// the size, and goes on only if they all match. The ranks with small data have finished by then.
std::uint64_t token_for(Collective kind, std::size_t bytes, std::size_t count = 0);
void note_disagreement(TeamSync& sync);
// Notes an error if a message has not filled these bytes, and clears them, since what they held
// before may be the tokens of an earlier call.
void check_complete(TeamSync& sync, const Outcome& outcome, const Buffer& bytes, int source);

template <class Value>
Buffer bytes_of(Value& value) {
  return bytes_at(&value, sizeof value);
}

// Adds numbers up over the ranks.
template <std::size_t count>
struct Tally {
  Buffer from() { return {bytes_of(own).origin, count, &type}; }
  Buffer into() { return {bytes_of(sums).origin, count, &type}; }
  // Tokens all match if each rank finds its own multiplied by their number.
  bool unanimous(int ranks) const { return sums[0] == own[0] * ranks; }

  std::array<std::uint64_t, count> own;
  std::array<std::uint64_t, count> sums{};
  const Datatype& type = find_datatype(MPI_UINT64_T);
  const Reduction addition{MPI_SUM, type};
};

}  // namespace mpix::core::collectives
