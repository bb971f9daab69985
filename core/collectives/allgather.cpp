// Allgather, with equal or unequal parts.
#include "core/collectives/algorithms.hpp"

namespace mpix::core::collectives {
namespace {

// With parts of this size on average, copies cost more than the ring's many steps.
constexpr std::size_t least_ring_part = 8 * 1024;

// Bruck's algorithm among the leaders: each has the parts in order from its own team on, and
// doubles the number of teams that it has in every round. What does not arrive is zero, and so no
// token.
Task allgather_among_leaders(Column column, const PackedParts& packed) {
  const Invocation& call = column.call;
  const int size = column.size();
  const auto ranks_in = [&](int first_teams) {
    const int end = column.index() + first_teams;
    return call.teams().start(end % size) + end / size * call.size() -
           call.teams().start(column.index());
  };
  for (int have = 1; have < size; have *= 2) {
    const int more = std::min(have, size - have);
    const int source = (column.index() + have) % size;
    const Buffer incoming = packed.between(ranks_in(have), ranks_in(have + more));
    Pending sent =
        column.send(packed.between(0, ranks_in(more)), (column.index() - have + size) % size);
    const Outcome outcome = co_await column.receive(incoming, source);
    check_complete(*call.sync, outcome, incoming, column.rank(source));
    co_await sent;
  }
}

Task allgather_through_leaders(Invocation call, Buffer from, const Parts& into) {
  TeamSync& sync = *call.sync;
  const Teams& teams = call.teams();
  const bool leads = sync.member() == 0;
  const int own_start = teams.start(sync.team());
  const auto rotated = [&](int index) {
    return into(teams.rank_at((own_start + index) % call.size()));
  };
  // Equal parts go from the leader's buffer straight to the others'.
  const PackedParts packed(rotated, leads || !into.regular() ? call.size() : 0);
  check_fit(sync, from.bytes(), into(call.rank()).bytes(), call.rank());
  if (leads) std::fill_n(packed.all().origin, packed.between(0, sync.size()).count, std::byte{});
  co_await team_gather(sync, from, packed, 0);
  if (leads) co_await allgather_among_leaders(leaders(call), packed);
  if (!into.regular()) co_await team_broadcast(sync, packed.all(), 0);
  packed.unpack(rotated);
  if (into.regular()) co_await team_broadcast(sync, joined(into, call.size()), 0);
}

// Each column passes one member's part of every team round a ring, between the users' buffers.
// After each step the members of a team give each other what their columns have brought.
Task allgather_in_rings(Invocation call, Buffer from, const Parts& into, std::size_t total) {
  TeamSync& sync = *call.sync;
  const std::uint64_t token = token_for(Collective::allgather, total);
  std::vector<std::uint64_t> tokens(call.size());
  const Parts token_of(bytes_of(tokens[0]));
  co_await allgather_through_leaders(call, bytes_of(token), token_of);
  if (std::count(tokens.begin(), tokens.end(), token) != call.size()) {
    note_disagreement(sync);
    co_return;
  }

  const auto of_member = [&](int member) { return into(sync.rank_of(member)); };
  co_await team_allgather(sync, from, of_member);
  const Teams& teams = call.teams();
  const Slicing slicing(teams, teams.largest());
  // A member of a smaller team serves several columns, and its own part goes with the first.
  const auto carried = [&](int slice, int team) {
    const TeamPlace owner{team, slicing.owner(slice, team)};
    return slicing.owned(owner).first == slice ? into(teams.rank(owner)) : no_buffer();
  };
  const int size = teams.count();
  const auto behind = [&](int steps) { return (sync.team() - steps + size) % size; };
  const Range own = slicing.owned(sync.place());
  for (int step = 1; step < size; ++step) {
    for (int slice = own.first; slice < own.end; ++slice) {
      const Column column{call, slicing, slice};
      Pending received = column.receive(carried(slice, behind(step)), behind(1));
      co_await column.send(carried(slice, behind(step - 1)), behind(-1));
      co_await received;
    }
    for (int turn = 0; turn * sync.size() < teams.largest(); ++turn) {
      const auto brought = [&](int member) {
        const Range slices = slicing.owned({sync.team(), member});
        return slices.first + turn < slices.end ? carried(slices.first + turn, behind(step))
                                                : no_buffer();
      };
      co_await team_allgather(sync, brought(sync.member()), brought);
    }
  }
}

}  // namespace

PackedParts::PackedParts(PartOf parts, int count)
    : count_(count),
      offsets_(reinterpret_cast<std::size_t*>(
          offset_room_.bytes((count + 1) * sizeof(std::size_t)).origin)) {
  offsets_[0] = 0;
  for (int i = 0; i < count; ++i) offsets_[i + 1] = offsets_[i] + parts(i).bytes();
  all_ = room_.bytes(offsets_[count]);
}

void PackedParts::pack(PartOf from) const {
  for (int i = 0; i < count_; ++i) copy(from(i), (*this)(i), 0, (*this)(i).count);
}

void PackedParts::unpack(PartOf into) const {
  for (int i = 0; i < count_; ++i) copy((*this)(i), into(i), 0, (*this)(i).count);
}

Task allgather(Invocation call, Buffer from, const Parts& into) {
  if (call.one_team()) return team_allgather(*call.sync, from, into);
  std::size_t total = into.first.bytes() * call.size();
  std::size_t largest = into.first.bytes();
  for (const Buffer& part : into.list) {
    total += part.bytes();
    largest = std::max(largest, part.bytes());
  }
  // A ring moves at the pace of its largest part.
  const std::size_t average = total / call.size();
  return average >= least_ring_part && largest <= 4 * average
             ? allgather_in_rings(call, from, into, total)
             : allgather_through_leaders(call, from, into);
}

}  // namespace mpix::core::collectives
