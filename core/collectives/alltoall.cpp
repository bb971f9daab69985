// All-to-all, with everyone or with the neighbours in a topology.
#include "core/collectives/algorithms.hpp"
#include "core/communicator/topology.hpp"
#include "core/hash.hpp"

namespace mpix::core::collectives {
namespace {

// Bruck's algorithm sends log n messages instead of n, but each part up to log n times.
constexpr int least_bruck_ranks = 8;
constexpr std::size_t most_bruck_part = 256;

// A part that must go `distance` places ahead moves in the rounds of that number's bits.
Task alltoall_by_bruck(Column column, PartOf from, PartOf into, std::size_t bytes) {
  TeamSync& sync = *column.call.sync;
  const int size = column.size();
  const auto ahead = [&](int distance) { return (column.index() + distance + size) % size; };
  Scratch room;
  const Buffer all = room.bytes(2 * bytes * size);
  const auto slots = [&](int first, int count = 1) {
    return all.slice(first * bytes, count * bytes);
  };
  for (int distance = 0; distance < size; ++distance) {
    deliver(sync, from(ahead(distance)), slots(distance), column.call.rank());
  }
  for (int bit = 1; bit < size; bit *= 2) {
    int moving = 0;
    for (int distance = bit; distance < size; distance = (distance + 1) | bit) {
      copy(slots(distance), slots(size + moving++), 0, bytes);
    }
    Pending sent = column.send(slots(size, moving), ahead(bit));
    const Buffer incoming = slots(size + moving, moving);
    const Outcome outcome = co_await column.receive(incoming, ahead(-bit));
    check_complete(sync, outcome, incoming, column.rank(ahead(-bit)));
    co_await sent;
    for (int distance = bit; distance < size; distance = (distance + 1) | bit) {
      copy(slots(size + moving++), slots(distance), 0, bytes);
    }
  }
  for (int distance = 0; distance < size; ++distance) {
    copy(slots(distance), into(ahead(-distance)), 0, bytes);
  }
}

// Within its team, member j gets all that is bound for any team's member j. The members j of all
// teams then exchange that, so a rank talks to a few teams, and not to as many ranks.
Task alltoall_by_levels(Invocation call, PartOf from, PartOf into, std::size_t bytes) {
  TeamSync& sync = *call.sync;
  const Teams& teams = call.teams();
  const int members = sync.size();
  std::vector<std::byte> room(2 * bytes * call.size());
  const auto table = [&](int half, int row, int width) {
    return bytes_at(room.data() + (std::size_t{1} * half * call.size() + row * width) * bytes,
                    width * bytes);
  };
  const auto cell = [&](const Buffer& row, int index) { return row.slice(index * bytes, bytes); };
  const auto for_member = [&](int member) { return table(0, member, teams.count()); };
  const auto from_member = [&](int member) { return table(1, member, teams.count()); };
  const auto of_team = [&](int team) { return table(0, team, members); };
  const auto for_all_places = [&](auto action) {
    for (int team = 0; team < teams.count(); ++team) {
      for (int member = 0; member < members; ++member) action(team, member);
    }
  };

  for_all_places([&](int team, int member) {
    deliver(sync, from(teams.rank({team, member})), cell(for_member(member), team), call.rank());
  });
  co_await team_alltoall(sync, for_member, from_member);
  for_all_places([&](int team, int member) {
    copy(cell(from_member(member), team), cell(of_team(team), member), 0, bytes);
  });
  const Column column{call, Slicing(teams, members), sync.member()};
  co_await alltoall_by_bruck(column, of_team, of_team, members * bytes);
  for_all_places([&](int team, int member) {
    copy(cell(of_team(team), member), into(teams.rank({team, member})), 0, bytes);
  });
}

Task alltoall_of_small_parts(const Invocation& call, PartOf from, PartOf into, std::size_t bytes) {
  return call.teams().even() && call.sync->size() > 1
             ? alltoall_by_levels(call, from, into, bytes)
             : alltoall_by_bruck({call}, from, into, bytes);
}

Task alltoall_of_equal_parts(Invocation call, PartOf from, PartOf into) {
  const std::size_t bytes = into(0).bytes();
  if (bytes <= most_bruck_part) {
    co_await alltoall_of_small_parts(call, from, into, bytes);
    co_return;
  }
  const std::uint64_t token = token_for(Collective::alltoall, bytes);
  std::vector<std::uint64_t> tokens(call.size());
  const auto own_token = [&](int) { return bytes_of(token); };
  const auto token_of = [&](int rank) { return bytes_of(tokens[rank]); };
  co_await alltoall_of_small_parts(call, own_token, token_of, sizeof token);
  if (std::count(tokens.begin(), tokens.end(), token) == call.size()) {
    co_await exchange_with_all(call, from, into);
  } else {
    note_disagreement(*call.sync);
  }
}

// Empty parts can be left out only if the two sides of every pair agree on its size, or one might
// wait for ever. Each part adds a hash on one side and takes it away on the other.
Task survey_parts(Invocation call, const Parts& from, const Parts& into, bool& agreed,
                  bool& sparse) {
  const auto hash = [](int source, int target, std::size_t bytes) {
    return mix(mix(source, target), bytes);
  };
  Tally<2> tally{};
  from.for_each_listed([&](int rank, const Buffer& part) {
    tally.own[0] += hash(call.rank(), rank, part.bytes());
    ++tally.own[1];
  });
  into.for_each_listed(
      [&](int rank, const Buffer& part) { tally.own[0] -= hash(rank, call.rank(), part.bytes()); });
  co_await reduce(call, tally.from(), tally.into(), tally.addition, everyone);
  agreed = tally.sums[0] == 0;
  // A message costs about as much as a look at the cells of eight members.
  sparse = tally.sums[1] / call.size() * 8 < static_cast<std::uint64_t>(call.size());
}

// `from` has the parts that `outgoing` lists, or copies of them.
Task exchange_few(Invocation call, PartOf from, const Parts& outgoing, const Parts& into) {
  std::vector<Pending> pending;
  into.for_each_listed([&](int rank, const Buffer& part) {
    if (rank != call.rank()) pending.push_back(call.receive(part, rank));
  });
  outgoing.for_each_listed([&](int rank, const Buffer&) {
    if (rank != call.rank()) pending.push_back(call.send(from(rank), rank));
  });
  deliver(*call.sync, from(call.rank()), into(call.rank()), call.rank());
  for (Pending& each : pending) co_await each;
}

Task alltoall_in_general(Invocation call, const Operation& operation) {
  const Parts& into = operation.receive;
  PartOf from = operation.send;
  std::optional<PackedParts> saved;
  if (operation.in_place) {
    saved.emplace(into, call.size()).pack(into);
    from = *saved;
  }
  const Parts& outgoing = operation.in_place ? into : operation.send;
  bool agreed = false;
  bool sparse = false;
  if (!into.regular() && call.size() >= least_sparse_ranks)
    co_await survey_parts(call, outgoing, into, agreed, sparse);
  if (agreed && sparse) {
    co_await exchange_few(call, from, outgoing, into);
  } else if (call.one_team()) {
    co_await team_alltoall(*call.sync, from, into);
  } else if (into.regular() && call.size() >= least_bruck_ranks) {
    co_await alltoall_of_equal_parts(call, from, into);
  } else {
    co_await exchange_with_all(call, from, into, agreed);
  }
}

}  // namespace

// In step k every rank sends k ahead and receives from k behind, so no rank is everyone's target.
Task exchange_with_all(Invocation call, PartOf from, PartOf into, bool sparse) {
  const int peers = call.communicator->peer_count();
  const int steps = std::max(call.size(), peers);
  const bool inter = call.communicator->inter();
  InFlight in_flight;
  for (int step = inter ? 0 : 1; step < steps; ++step) {
    const int source = call.rank() - step + (call.rank() < step ? steps : 0);
    const int target = call.rank() + step - (call.rank() + step >= steps ? steps : 0);
    if (source < peers && (!sparse || into(source).bytes() != 0)) {
      co_await in_flight.oldest();
      in_flight.add(call.receive(into(source), source));
    }
    if (target < peers && (!sparse || from(target).bytes() != 0)) {
      co_await in_flight.oldest();
      in_flight.add(call.send(from(target), target));
    }
  }
  if (!inter) deliver(*call.sync, from(call.rank()), into(call.rank()), call.rank());
  co_await in_flight.drain();
}

Task alltoall(Invocation call, const Operation& operation) {
  if (call.one_team() && !operation.in_place &&
      (operation.receive.regular() || call.size() < least_sparse_ranks)) {
    return team_alltoall(*call.sync, operation.send, operation.receive);
  }
  return alltoall_in_general(call, operation);
}

Task exchange_with_neighbours(Invocation call, const Operation& operation) {
  const Neighbours& neighbours = *neighbours_of(*call.communicator);
  const int sources = static_cast<int>(neighbours.sources.size());
  const int destinations = static_cast<int>(neighbours.destinations.size());
  // All are posted at once: the neighbours' lists are in no common order.
  std::vector<Pending> pending;
  pending.reserve(sources + destinations);
  for (int i = 0; i < sources; ++i) {
    // What a rank sends downwards arrives from above. That decides the matching where both
    // neighbours in a dimension are the same rank.
    const int part = neighbours.cartesian ? i ^ 1 : i;
    pending.push_back(call.receive(operation.receive(part), neighbours.sources[part]));
  }
  const bool same_for_all = operation.kind == Collective::neighbour_allgather;
  for (int i = 0; i < destinations; ++i) {
    pending.push_back(call.send(operation.send(same_for_all ? 0 : i), neighbours.destinations[i]));
  }
  for (Pending& each : pending) co_await each;
}

}  // namespace mpix::core::collectives
