// The collectives that only move data.
#include "core/collectives/algorithms.hpp"
#include "core/collectives/at_once.hpp"
#include "core/communicator/topology.hpp"
#include "mpix/entry/collectives/arguments.hpp"
#include "mpix/entry/collectives/forms.hpp"

namespace mpix::entry {
namespace {

using core::Collective;
using core::Operation;
using core::Parts;
using core::collectives::everyone;
using core::collectives::Purpose;
using core::collectives::Route;

Operation broadcast(Communicator& communicator, const Side& data, int root) {
  const Role role = role_for(communicator, root);
  if (!role.root && !role.leaf) return {Collective::broadcast, {}, {}, root};
  return {Collective::broadcast, {}, data.parts(1), root};
}

// A rank's own side, where it also has a part for every rank, among which its own may be in place.
Parts own_part(const Communicator& communicator, const Side& own, const Parts& all) {
  if (communicator.inter()) return own.parts(1);
  if (own.in_place()) return all(communicator.rank());
  Parts part = own.parts(1);
  check_distinct(communicator, part.first, all(communicator.rank()));
  return part;
}

Operation rooted(Collective kind, Communicator& communicator, const Side& send, const Side& receive,
                 int root) {
  const Role role = role_for(communicator, root);
  const bool gathers = kind == Collective::gather;
  const Side& own = gathers ? send : receive;
  Operation operation{kind, {}, {}, root};
  operation.variant = (gathers ? receive : send).variant();
  Parts& all = gathers ? operation.receive : operation.send;
  Parts& one = gathers ? operation.send : operation.receive;
  if (role.root) all = (gathers ? receive : send).parts(communicator.peer_count());
  if (role.leaf) one = role.root ? own_part(communicator, own, all) : own.parts(1);
  return operation;
}

Operation among_neighbours(Collective kind, Communicator& communicator, const Side& send,
                           const Side& receive) {
  const core::Neighbours* neighbours = core::neighbours_of(communicator);
  if (neighbours == nullptr) core::fail(MPI_ERR_TOPOLOGY, "the communicator has no topology");
  Operation operation{kind, send.parts(static_cast<int>(neighbours->destinations.size())),
                      receive.parts(static_cast<int>(neighbours->sources.size()))};
  operation.variant = receive.variant();
  return operation;
}

Operation unrooted(Collective kind, Communicator& communicator, const Side& send,
                   const Side& receive) {
  if (kind == Collective::neighbour_allgather || kind == Collective::neighbour_alltoall) {
    return among_neighbours(kind, communicator, send, receive);
  }
  // MPIX_CHECK compares the parts of every pair.
  const bool may_thin = kind == Collective::alltoall && !core::checking;
  Operation operation{kind, {}, receive.parts(communicator.peer_count(), may_thin)};
  operation.variant = receive.variant();
  if (kind == Collective::allgather) {
    operation.send = own_part(communicator, send, operation.receive);
  } else if (send.in_place() && !communicator.inter()) {
    operation.in_place = true;
  } else {
    operation.send = send.parts(communicator.peer_count(), may_thin);
    // One buffer may serve both sides of a v or w form, as long as the parts differ.
    const int own = communicator.inter() ? 0 : communicator.rank();
    check_distinct(communicator, operation.send(own), operation.receive(own));
  }
  return operation;
}

struct NoSides {
  static Operation operation(Communicator& /*communicator*/) { return {}; }
  static bool run_at_once(Communicator& communicator) {
    return core::collectives::barrier_at_once(communicator);
  }
};

template <Collective kind>
struct Sides {
  [[gnu::always_inline]] Operation operation(Communicator& communicator) const {
    if (kind == Collective::broadcast) return broadcast(communicator, receive, root);
    return has_root ? rooted(kind, communicator, send, receive, root)
                    : unrooted(kind, communicator, send, receive);
  }

  [[gnu::always_inline]] bool run_at_once(Communicator& communicator) const {
    auto* sync =
        kind <= Collective::alltoall ? core::collectives::sync_at_once(communicator) : nullptr;
    if (sync == nullptr || static_cast<unsigned>(root) >= static_cast<unsigned>(sync->size()) ||
        (kind == Collective::alltoall && send.variant() != core::Variant::regular &&
         sync->size() >= core::collectives::least_sparse_ranks)) {
      return false;
    }
    const Route route = this->route();
    const int own = sync->member();
    const bool collects = route.writer == everyone;
    // In place, a side stands for the rank's own part of the other.
    const bool sends_in_place = !route.deals() && route.keeps(own) && send.in_place();
    const bool receives_in_place = !collects && route.keeps(own) && receive.in_place();
    if (((collects || own == root) && !sends_in_place && !send.is_plain(sync->size())) ||
        ((route.reader == everyone || own == root) && !receives_in_place &&
         !receive.is_plain(sync->size()))) {
      return false;
    }
    const auto from = send.plain_parts();
    const auto into = receive.plain_parts();
    const auto out = [=](int reader) __attribute__((always_inline)) {
      return sends_in_place ? into(own) : from(route.deals() ? reader : 0);
    };
    const auto in = [=](int writer) __attribute__((always_inline)) {
      return receives_in_place ? from(own) : into(collects ? writer : 0);
    };
    if (route.keeps(own) && !sends_in_place && !receives_in_place && out(own).data == in(own).data)
      return false;
    return move_at_once(communicator, *sync, route, out, in);
  }

  Route route() const {
    switch (kind) {
      case Collective::broadcast: return {Purpose::broadcast, root, everyone};
      case Collective::gather: return {Purpose::gather, everyone, root};
      case Collective::scatter: return {Purpose::scatter, root, everyone};
      case Collective::allgather: return {Purpose::allgather, everyone, everyone};
      default: return {Purpose::alltoall, everyone, everyone};
    }
  }

  static constexpr bool has_root = kind <= Collective::scatter;

  Side send;
  Side receive;
  int root = 0;
};

// ---- The standard's lists of parameters ----

NoSides barrier() { return {}; }

Sides<Collective::broadcast> one_buffer(void* address, MPI_Count count, MPI_Datatype type,
                                        int root) {
  return {{address, count, type}, {address, count, type}, root};
}

template <Collective kind>
Sides<kind> rooted_regular(const void* from, MPI_Count send_count, MPI_Datatype send_type,
                           void* into, MPI_Count receive_count, MPI_Datatype receive_type,
                           int root) {
  return {{from, send_count, send_type}, {into, receive_count, receive_type}, root};
}

Sides<Collective::gather> gatherv(const void* from, MPI_Count count, MPI_Datatype send_type,
                                  void* into, CountArray counts, CountArray displacements,
                                  MPI_Datatype receive_type, int root) {
  return {{from, count, send_type}, {into, counts, displacements, receive_type}, root};
}

Sides<Collective::scatter> scatterv(const void* from, CountArray counts, CountArray displacements,
                                    MPI_Datatype send_type, void* into, MPI_Count count,
                                    MPI_Datatype receive_type, int root) {
  return {{from, counts, displacements, send_type}, {into, count, receive_type}, root};
}

template <Collective kind>
Sides<kind> regular(const void* from, MPI_Count send_count, MPI_Datatype send_type, void* into,
                    MPI_Count receive_count, MPI_Datatype receive_type) {
  return {{from, send_count, send_type}, {into, receive_count, receive_type}};
}

template <Collective kind>
Sides<kind> allgatherv(const void* from, MPI_Count count, MPI_Datatype send_type, void* into,
                       CountArray counts, CountArray displacements, MPI_Datatype receive_type) {
  return {{from, count, send_type}, {into, counts, displacements, receive_type}};
}

// `Types` is one datatype in the v form, and an array in the w form.
template <Collective kind, class Types>
Sides<kind> irregular(const void* from, CountArray send_counts, CountArray send_displacements,
                      Types send_types, void* into, CountArray receive_counts,
                      CountArray receive_displacements, Types receive_types) {
  return {{from, send_counts, send_displacements, send_types},
          {into, receive_counts, receive_displacements, receive_types}};
}
template <Collective kind>
constexpr auto alltoallv = irregular<kind, MPI_Datatype>;
template <Collective kind>
constexpr auto alltoallw = irregular<kind, const MPI_Datatype*>;

}  // namespace

MPIX_FORMS(MPIX_ENTRY, Barrier, Ibarrier, barrier, 1, 2, 3)
MPIX_COLLECTIVE(Bcast, Ibcast, one_buffer, 5, 6, 7)
MPIX_COLLECTIVE(Gather, Igather, rooted_regular<Collective::gather>, 8, 9, 10)
MPIX_COLLECTIVE(Gatherv, Igatherv, gatherv, 9, 10, 11)
MPIX_COLLECTIVE(Scatter, Iscatter, rooted_regular<Collective::scatter>, 8, 9, 10)
MPIX_COLLECTIVE(Scatterv, Iscatterv, scatterv, 9, 10, 11)
MPIX_COLLECTIVE(Allgather, Iallgather, regular<Collective::allgather>, 7, 8, 9)
MPIX_COLLECTIVE(Allgatherv, Iallgatherv, allgatherv<Collective::allgather>, 8, 9, 10)
MPIX_COLLECTIVE(Alltoall, Ialltoall, regular<Collective::alltoall>, 7, 8, 9)
MPIX_COLLECTIVE(Alltoallv, Ialltoallv, alltoallv<Collective::alltoall>, 9, 10, 11)
MPIX_COLLECTIVE(Alltoallw, Ialltoallw, alltoallw<Collective::alltoall>, 9, 10, 11)
MPIX_COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, regular<Collective::neighbour_allgather>,
                7, 8, 9)
MPIX_COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv,
                allgatherv<Collective::neighbour_allgather>, 8, 9, 10)
MPIX_COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, regular<Collective::neighbour_alltoall>, 7,
                8, 9)
MPIX_COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, alltoallv<Collective::neighbour_alltoall>,
                9, 10, 11)
MPIX_COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, alltoallw<Collective::neighbour_alltoall>,
                9, 10, 11)

}  // namespace mpix::entry
