// The calls that endpoints do not support. With the base's handles they work as before.
#include <list>
#include <vector>

#include "mpix/entry/infos.hpp"
#include "mpix/entry/message_checks.hpp"

namespace mpix::entry {
namespace {

int refuse(const Call& call, Communicator& communicator) {
  return guarded(call, &communicator, [] {
    core::fail(MPI_ERR_UNSUPPORTED_OPERATION, "endpoints do not support this call");
  });
}

// The route that refuses a communicator of ours as the parameter at `position`.
template <std::size_t position>
struct Refused {
  template <class Base, class... Arguments>
  static int route(Call call, const Base& base, Arguments... arguments) {
    Communicator* communicator = nullptr;
    try {
      communicator = core::resolve(std::get<position>(std::tuple(arguments...)), Use::communicate);
    } catch (...) {
      return report_exception(call.name, nullptr);
    }
    return communicator != nullptr ? refuse(call, *communicator) : base(arguments...);
  }
};

int refuse_requests(Forward base, std::span<const MPI_Request> handles) {
  for (const MPI_Request handle : handles) {
    if (is_our_request(handle))
      return refuse(base.call(), communicator_of(checked_request(handle)));
  }
  return base();
}

int refuse_request(Forward base, MPI_Request handle) { return refuse_requests(base, {&handle, 1}); }

int refuse_wait_all(Forward base, int count, MPI_Request* handles, MPI_Status* /*statuses*/) {
  if (count <= 0 || handles == nullptr) return base();
  return refuse_requests(base, {handles, static_cast<std::size_t>(count)});
}

int refuse_wait(Forward base, MPI_Request* handle, MPI_Status* status) {
  return refuse_wait_all(base, 1, handle, status);
}

// Gives the base snapshots of the infos, which only the root's call has.
struct SpawnMultiple {
  template <class Base, class... Arguments>
  static int route(Call call, const Base& base, Arguments... arguments) {
    const auto on_base = [&](int count, auto commands, auto argvs, auto limits,
                             const MPI_Info* infos, int root, MPI_Comm parent, auto... results) {
      int rank = MPI_UNDEFINED;
      if (const int code = MPIX_BASE(Comm_rank)(parent, &rank); code != MPI_SUCCESS) return code;
      std::list<InfoSnapshot> snapshots;
      std::vector<MPI_Info> copies;
      try {
        for (int i = 0; rank == root && infos != nullptr && i < count; ++i)
          copies.push_back(snapshots.emplace_back(infos[i]).handle());
      } catch (...) {
        return report_exception(call.name, nullptr);
      }
      return base(count, commands, argvs, limits, copies.empty() ? infos : copies.data(), root,
                  parent, results...);
    };
    return Refused<6>::route(call, on_base, arguments...);
  }
};

}  // namespace

MPIX_ENTRY(Comm_spawn, 8, ReadsInfo<3, Refused<5>>)
MPIX_ENTRY(Comm_spawn_multiple, 9, SpawnMultiple)
MPIX_ENTRY(Comm_accept, 5, ReadsInfo<1, Refused<3>>)
MPIX_ENTRY(Comm_connect, 5, ReadsInfo<1, Refused<3>>)

MPIX_ENTRY_NAMED(MPIX_Comm_revoke, 1, Refused<0>)
MPIX_ENTRY_NAMED(MPIX_Comm_shrink, 2, Refused<0>)
MPIX_ENTRY_NAMED(MPIX_Comm_agree, 2, Refused<0>)
MPIX_ENTRY_NAMED(MPIX_Comm_failure_ack, 1, Refused<0>)
MPIX_ENTRY_NAMED(MPIX_Comm_failure_get_acked, 2, Refused<0>)
MPIX_ENTRY_NAMED(MPIX_Comm_get_failed, 2, Refused<0>)

// No request of ours is a generalised one.
MPIX_ENTRY(Grequest_complete, 1, Custom<refuse_request>)

MPIX_ENTRY_NAMED(MPIX_Stream_comm_create, 3, Refused<0>)
MPIX_ENTRY_NAMED(MPIX_Stream_comm_create_multiplex, 4, Refused<0>)
MPIX_ENTRY_NAMED(MPIX_Comm_get_stream, 3, Refused<0>)
MPIX_ENTRY_NAMED(MPIX_Stream_send, 8, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Stream_send_c, 8, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Stream_isend, 9, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Stream_isend_c, 9, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Stream_recv, 9, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Stream_recv_c, 9, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Stream_irecv, 9, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Stream_irecv_c, 9, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Send_enqueue, 6, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Send_enqueue_c, 6, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Isend_enqueue, 7, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Isend_enqueue_c, 7, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Recv_enqueue, 7, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Recv_enqueue_c, 7, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Irecv_enqueue, 7, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Irecv_enqueue_c, 7, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Allreduce_enqueue, 6, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Allreduce_enqueue_c, 6, Refused<5>)
MPIX_ENTRY_NAMED(MPIX_Wait_enqueue, 2, Custom<refuse_wait>)
MPIX_ENTRY_NAMED(MPIX_Waitall_enqueue, 3, Custom<refuse_wait_all>)

}  // namespace mpix::entry
