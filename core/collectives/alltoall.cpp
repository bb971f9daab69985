// All-to-all, with everyone or with the neighbours in a topology.
#include "core/collectives/algorithms.hpp"
#include "core/communicator/topology.hpp"

namespace mpix::core::collectives {
namespace {

// Bruck's algorithm sends log n messages instead of n, but each part up to log n times.
constexpr int least_bruck_ranks = 8;
constexpr std::size_t most_bruck_part = 256;

// A part that must go `distance` ranks ahead moves in the rounds of that number's bits.
Task alltoall_by_bruck(Invocation call, PartOf from, PartOf into, std::size_t bytes) {
  const int size = call.size();
  const auto ahead = [&](int distance) { return (call.rank() + distance + size) % size; };
  Scratch room;
  const Buffer all = room.bytes(2 * size * bytes);
  const auto slots = [&](int first, int count = 1) {
    return all.slice(first * bytes, count * bytes);
  };
  for (int distance = 0; distance < size; ++distance) {
    deliver(*call.sync, from(ahead(distance)), slots(distance), call.rank());
  }
  for (int bit = 1; bit < size; bit *= 2) {
    int moving = 0;
    for (int distance = bit; distance < size; distance = (distance + 1) | bit) {
      copy(slots(distance), slots(size + moving++), 0, bytes);
    }
    Pending sent = call.send(slots(size, moving), ahead(bit));
    const Outcome outcome = co_await call.receive(slots(size + moving, moving), ahead(-bit));
    check_exact(*call.sync, outcome.bytes, moving * bytes, ahead(-bit));
    co_await sent;
    for (int distance = bit; distance < size; distance = (distance + 1) | bit) {
      copy(slots(size + moving++), slots(distance), 0, bytes);
    }
  }
  for (int distance = 0; distance < size; ++distance) {
    copy(slots(distance), into(ahead(-distance)), 0, bytes);
  }
}

Task alltoall_of_equal_parts(Invocation call, PartOf from, PartOf into) {
  const std::size_t bytes = into(0).bytes();
  if (bytes <= most_bruck_part) {
    co_await alltoall_by_bruck(call, from, into, bytes);
    co_return;
  }
  const std::uint64_t token = token_for(Collective::alltoall, bytes);
  std::vector<std::uint64_t> tokens(call.size());
  const auto own_token = [&](int) { return bytes_of(token); };
  const auto token_of = [&](int rank) { return bytes_of(tokens[rank]); };
  co_await alltoall_by_bruck(call, own_token, token_of, sizeof token);
  if (std::count(tokens.begin(), tokens.end(), token) == call.size()) {
    co_await exchange_with_all(call, from, into);
  } else {
    note_disagreement(*call.sync);
  }
}

}  // namespace

// In step k every rank sends k ahead and receives from k behind, so no rank is everyone's target.
// Empty parts are sent too: the other side may have expected more, and would wait for ever.
Task exchange_with_all(Invocation call, PartOf from, PartOf into) {
  const int peers = call.communicator->peer_count();
  const int steps = std::max(call.size(), peers);
  const bool inter = call.communicator->inter();
  InFlight in_flight;
  for (int step = inter ? 0 : 1; step < steps; ++step) {
    if (const int source = (call.rank() - step + steps) % steps; source < peers) {
      co_await in_flight.oldest();
      in_flight.add(call.receive(into(source), source));
    }
    if (const int target = (call.rank() + step) % steps; target < peers) {
      co_await in_flight.oldest();
      in_flight.add(call.send(from(target), target));
    }
  }
  if (!inter) deliver(*call.sync, from(call.rank()), into(call.rank()), call.rank());
  co_await in_flight.drain();
}

Task alltoall(Invocation call, const Operation& operation) {
  const Parts& into = operation.receive;
  PartOf from = operation.send;
  std::optional<PackedParts> saved;
  if (operation.in_place) {
    saved.emplace(into, call.size()).pack(into);
    from = *saved;
  }
  if (call.one_team()) {
    const auto take = [&](int rank, PartOf theirs) {
      deliver(*call.sync, theirs(call.rank()), into(rank), rank);
    };
    co_await team_share(*call.sync, from, everyone, take);
  } else if (into.regular() && call.size() >= least_bruck_ranks) {
    co_await alltoall_of_equal_parts(call, from, into);
  } else {
    co_await exchange_with_all(call, from, into);
  }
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
