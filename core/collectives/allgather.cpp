// Allgather, with equal or unequal parts.
#include "core/collectives/algorithms.hpp"

namespace mpix::core::collectives {
namespace {

// With parts of this size on average, copies cost more than the ring's many steps.
constexpr std::size_t least_ring_part = 8 * 1024;

// Bruck's algorithm among the leaders: each packs the parts in order from its own team on, and
// doubles the number of teams that it has in every round.
Task allgather_through_leaders(Invocation call, Buffer from, PartOf into) {
  TeamSync& sync = *call.sync;
  const Teams& teams = call.teams();
  const int own_start = teams.start(sync.team());
  const auto rotated = [&](int index) {
    return into(teams.rank_at((own_start + index) % call.size()));
  };
  const PackedParts packed(rotated, call.size());
  check_fit(sync, from.bytes(), into(call.rank()).bytes(), call.rank());
  co_await team_gather(sync, from, packed, 0);

  const Column column = leaders(call);
  const int size = column.size();
  const auto ranks_in = [&](int first_teams) {
    const int end = sync.team() + first_teams;
    return teams.start(end % size) + end / size * call.size() - own_start;
  };
  for (int have = 1; have < size && sync.member() == 0; have *= 2) {
    const int more = std::min(have, size - have);
    const int source = (column.index() + have) % size;
    const Buffer incoming = packed.between(ranks_in(have), ranks_in(have + more));
    Pending sent =
        column.send(packed.between(0, ranks_in(more)), (column.index() - have + size) % size);
    const Outcome outcome = co_await column.receive(incoming, source);
    check_exact(sync, outcome.bytes, incoming.bytes(), column.rank(source));
    co_await sent;
  }

  const auto shown = [&](int) { return packed.all(); };
  const auto take = [&](int, PartOf leaders) {
    const Buffer all = leaders(0);
    check_exact(sync, all.bytes(), packed.all().bytes(), sync.rank_of(0));
    if (all.bytes() == packed.all().bytes()) packed.unpack(all, rotated);
  };
  co_await team_share(sync, shown, 0, take);
}

// Each column passes one member's part of every team round a ring, between the users' buffers.
// Then the members of a team copy from each other what the other columns brought.
Task allgather_in_rings(Invocation call, Buffer from, PartOf into, std::size_t total) {
  TeamSync& sync = *call.sync;
  const std::uint64_t token = token_for(Collective::allgather, total);
  std::vector<std::uint64_t> tokens(call.size());
  const auto token_of = [&](int rank) { return bytes_of(tokens[rank]); };
  co_await allgather_through_leaders(call, bytes_of(token), token_of);
  if (std::count(tokens.begin(), tokens.end(), token) != call.size()) {
    note_disagreement(sync);
    co_return;
  }

  deliver(sync, from, into(call.rank()), call.rank());
  const Teams& teams = call.teams();
  const Slicing slicing(teams, teams.largest());
  // A member of a smaller team serves several columns, and its own part goes with the first.
  const auto carried = [&](PartOf parts, int slice, int team) {
    const TeamPlace owner{team, slicing.owner(slice, team)};
    return slicing.owned(owner).first == slice ? parts(teams.rank(owner)) : no_buffer();
  };
  const int size = teams.count();
  const Range own = slicing.owned(sync.place());
  for (int slice = own.first; slice < own.end; ++slice) {
    const Column column{call, slicing, slice};
    const auto behind = [&](int steps) { return (sync.team() - steps + size) % size; };
    for (int step = 0; step < size - 1; ++step) {
      Pending received = column.receive(carried(into, slice, behind(step + 1)), behind(1));
      co_await column.send(carried(into, slice, behind(step)), behind(-1));
      co_await received;
    }
  }

  const auto take = [&](int member, PartOf theirs) {
    const Range slices = slicing.owned({sync.team(), member});
    for (int slice = slices.first; slice < slices.end; ++slice) {
      for (int team = 0; team < size; ++team) {
        deliver(sync, carried(theirs, slice, team), carried(into, slice, team),
                slicing.rank(slice, team));
      }
    }
  };
  if (sync.size() > 1) co_await team_share(sync, into, everyone, take);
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

void PackedParts::unpack(const Buffer& source, PartOf into) const {
  for (int i = 0; i < count_; ++i) {
    core::unpack({source.origin + offsets_[i], (*this)(i).count}, into(i), 0);
  }
}

Task allgather(Invocation call, Buffer from, PartOf into) {
  if (call.one_team()) return team_allgather(*call.sync, from, into);
  std::size_t total = 0;
  std::size_t largest = 0;
  for (int rank = 0; rank < call.size(); ++rank) {
    total += into(rank).bytes();
    largest = std::max(largest, into(rank).bytes());
  }
  // A ring moves at the pace of its largest part.
  const std::size_t average = total / call.size();
  return average >= least_ring_part && largest <= 4 * average
             ? allgather_in_rings(call, from, into, total)
             : allgather_through_leaders(call, from, into);
}

}  // namespace mpix::core::collectives
