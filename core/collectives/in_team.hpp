// What a team does without messages. A task ends only when no other member still touches the
// caller's buffers. Roots are members.
#pragma once

#include "core/collectives/operation.hpp"
#include "core/collectives/team_sync.hpp"

namespace mpix::core::collectives {

// Names a buffer by number. Other members call it too, so it only reads.
using PartOf = Callback<Buffer, int>;

// As a root: every rank has that role.
inline constexpr int everyone = -1;

// The share of `total` that comes before piece `index` of `pieces` even ones.
inline std::size_t share_before(int index, int pieces, std::size_t total) {
  return total / pieces * index + std::min<std::size_t>(index, total % pieces);
}

// Copies what fits, unless the two are the same. `source` is a rank, for the error.
void deliver(TeamSync& sync, const Buffer& from, const Buffer& into, int source);
// Notes an error unless the sizes are equal, or the sender is allowed to send less.
void check_fit(TeamSync& sync, std::size_t sent, std::size_t room, int source);
void check_exact(TeamSync& sync, std::size_t sent, std::size_t room, int source);

// Offsets count packed bytes. The first is for bytes that this core will read next, and the second
// for those that another will.
using Copy = void(const Buffer& from, std::size_t from_offset, const Buffer& into,
                  std::size_t into_offset, std::size_t bytes);
Copy copy_for_self;
Copy copy_for_other;

// Data goes from one member or everyone, to one member or everyone.
struct Route {
  // To other members, and from them.
  bool writes(int member) const { return writer == everyone ? reader != member : writer == member; }
  bool reads(int member) const { return reader == everyone ? writer != member : reader == member; }
  // Whether it has a part for itself.
  bool keeps(int member) const {
    return purpose != Purpose::broadcast && (writer == everyone || writer == member) &&
           (reader == everyone || reader == member);
  }
  // Whether a writer has a part for each reader, and not one for all.
  bool deals() const { return purpose == Purpose::scatter || purpose == Purpose::alltoall; }
  int root() const { return std::max({writer, reader, 0}); }

  Purpose purpose;
  int writer;
  int reader;
};

struct Movement {
  // What a writer has for a reader, and where a reader puts what a writer has for it.
  Buffer out(int reader) const { return from_parts ? from_parts(reader) : from; }
  Buffer in(int writer) const { return into_parts ? into_parts(writer) : into; }

  Route route;
  Buffer from{};  // unless there are parts
  Buffer into{};
  PartOf from_parts{};
  PartOf into_parts{};
  bool exact = false;    // it is an error that a writer has less than a reader has room for
  bool offered = false;  // the member has posted its cell and kept its own part: see at_once.hpp
};
Task team_move(TeamSync& sync, Movement movement);

// Parts are numbered by member, and matter only where the standard says so.
inline Task team_broadcast(TeamSync& sync, Buffer data, int root, bool exact = true) {
  return team_move(sync, {{Purpose::broadcast, root, everyone}, data, data, {}, {}, exact});
}
inline Task team_gather(TeamSync& sync, Buffer from, PartOf into, int root) {
  return team_move(sync, {{Purpose::gather, everyone, root}, from, {}, {}, into});
}
inline Task team_scatter(TeamSync& sync, PartOf from, Buffer into, int root) {
  return team_move(sync, {{Purpose::scatter, root, everyone}, {}, into, from});
}
inline Task team_allgather(TeamSync& sync, Buffer from, PartOf into) {
  return team_move(sync, {{Purpose::allgather, everyone, everyone}, from, {}, {}, into});
}
inline Task team_alltoall(TeamSync& sync, PartOf from, PartOf into) {
  return team_move(sync, {{Purpose::alltoall, everyone, everyone}, {}, {}, from, into});
}

// Which results a reduction gives a member.
struct Scope {
  enum Kind : std::uint8_t {
    whole,      // all items, on the root or on everyone
    scattered,  // as many items as `into` has, from `first` on
    scan,
    exscan,
  };
  bool scans() const { return kind >= scan; }
  bool includes(int member) const {
    return kind == exscan ? member > 0 : root == everyone || root == member;
  }

  Kind kind = whole;
  int root = everyone;
  std::size_t first = 0;
};

// `into` has the type of `from`, and may be the very items of it that it stands for.
Task team_reduce(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction, Scope scope);

}  // namespace mpix::core::collectives
