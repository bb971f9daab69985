// Checks the arguments of point-to-point calls.
#pragma once

#include "core/messages/messages.hpp"
#include "mpix/entry/on_communicator.hpp"

namespace mpix::entry {

// For the calls whose sixth parameter is their communicator.
struct MessageOfBase {
  [[gnu::always_inline]] static bool is_for_base(const void* /*buffer*/, MPI_Count /*count*/,
                                                 MPI_Datatype /*type*/, int /*rank*/, int /*tag*/,
                                                 MPI_Comm handle, auto... /*rest*/) {
    return __builtin_expect(!abi::Comm::is_ours(handle), 0) && core::binding.self == nullptr;
  }
};

// Throws unless what the quick check doubted is MPI_PROC_NULL or, for a receive, a wildcard.
void check_unusual_partner(const Communicator& communicator, int rank, int tag, bool receiving);

// Any tag that is not negative is valid.
[[gnu::always_inline]] inline core::Partner checked_partner(const Communicator& communicator,
                                                            int rank, int tag, bool receiving) {
  if (static_cast<unsigned>(rank) >= static_cast<unsigned>(communicator.peer_count()) || tag < 0)
      [[unlikely]] {
    check_unusual_partner(communicator, rank, tag, receiving);
  }
  return {rank, tag};
}

[[gnu::always_inline]] inline core::Partner destination(const Communicator& communicator, int rank,
                                                        int tag) {
  return checked_partner(communicator, rank, tag, false);
}

[[gnu::always_inline]] inline core::Partner origin(const Communicator& communicator, int rank,
                                                   int tag) {
  return checked_partner(communicator, rank, tag, true);
}

inline MPI_Status* checked_status(MPI_Status* status) {
  if (!abi::is_status_argument(status)) [[unlikely]]
    core::fail(MPI_ERR_ARG, "status is a null pointer");
  return status;
}

// Throws MPI_ERR_REQUEST for a handle in our range that is stale or is a message's.
[[gnu::always_inline]] inline core::Request& checked_request(MPI_Request handle) {
  core::Request* request = core::find_request(handle);
  if (request == nullptr || request->kind == core::Request::Kind::message || request->detached)
      [[unlikely]] {
    core::fail(MPI_ERR_REQUEST, "the request {:#x} has been completed or freed, or never existed",
               abi::number_of(handle));
  }
  return *request;
}

inline bool is_our_request(MPI_Request handle) { return abi::Request::is_ours(handle); }

// Runs `action`, and sends its error to the handler of the request's communicator.
template <class Action>
int on_request(const Call& call, MPI_Request handle, Action action) {
  core::Request& request = checked_request(handle);
  return guarded(call, &communicator_of(request), [&] { action(request); });
}

}  // namespace mpix::entry
