// Sends and receives on a communicator, and the end of their requests.
//
// Each function takes the endpoint's lock itself. Ranks and tags are already checked;
// MPI_PROC_NULL is welcome.
#pragma once

#include "core/communicator/communicator.hpp"
#include "core/progress/waiter.hpp"

namespace mpix::core {

// The other end of a message.
struct Partner {
  int rank = MPI_PROC_NULL;
  int tag = 0;
  ContextKind kind = ContextKind::user;
  std::optional<Context> context{};  // private to the two ends; it overrides `kind`
};

inline Context context_of(const Communicator& communicator, const Partner& partner) {
  return partner.context.value_or(communicator.context(partner.kind));
}

inline constexpr Outcome from_nobody{MPI_PROC_NULL, MPI_ANY_TAG};

// Under the lock, for a message that could not go at once.
Request& start_pending_send(Communicator& communicator, const Region& from, Partner to,
                            bool synchronous);
// Under the lock: the same with a pending request of the caller's, which is unchanged if it throws.
void send_with(Request& send, const Region& from, Partner to, bool synchronous);
// Under the lock. Releases a complete request, and throws its error.
[[noreturn]] void finish_with_error(Request& request);

// Under the lock.
inline bool send_at_once(Communicator& communicator, const Region& from, Partner to) {
  return to.rank == MPI_PROC_NULL ||
         communicator.peer(to.rank).send_at_once(
             {context_of(communicator, to), communicator.rank(), to.tag}, from);
}

// Null if the message has gone already, as small ones usually have.
inline Request* try_send(Communicator& communicator, const Region& from, Partner to,
                         bool synchronous = false) {
  const Endpoint::Guard guard(communicator.endpoint().lock());
  if ((!synchronous || to.rank == MPI_PROC_NULL) && send_at_once(communicator, from, to)) [[likely]]
    return nullptr;
  return &start_pending_send(communicator, from, to, synchronous);
}

inline Request& start_send(Communicator& communicator, const Region& from, Partner to,
                           bool synchronous = false) {
  Endpoint& endpoint = communicator.endpoint();
  const Endpoint::Guard guard(endpoint.lock());
  if ((!synchronous || to.rank == MPI_PROC_NULL) && send_at_once(communicator, from, to))
      [[likely]] {
    return endpoint.requests().create(Request::Kind::send, communicator, Request::State::complete);
  }
  return start_pending_send(communicator, from, to, synchronous);
}

// Under the lock.
[[gnu::always_inline]] inline Request& post_receive(Communicator& communicator, const Region& into,
                                                    Partner from) {
  Endpoint& endpoint = communicator.endpoint();
  Request& receive =
      endpoint.requests().create(Request::Kind::receive, communicator, Request::State::pending);
  if (from.rank == MPI_PROC_NULL) [[unlikely]] {
    receive.outcome = from_nobody;
    endpoint.requests().complete(receive);
    return receive;
  }
  receive.key = {context_of(communicator, from), from.rank, from.tag};
  endpoint.requests().set_region(receive, into);
  endpoint.matcher().post(receive);
  return receive;
}

inline Request& start_receive(Communicator& communicator, const Region& into, Partner from) {
  const Endpoint::Guard guard(communicator.endpoint().lock());
  return post_receive(communicator, into, from);
}

// A request that is complete from the start.
Request& completed_request(Communicator& communicator);

// Out of line: there is one copy of the polling loop.
void wait_slowly(Request& request);
inline void wait(Request& request) {
  if (!request.complete()) wait_slowly(request);
}

// Releases a complete request. If it failed, throws a RoutedError after writing the status.
inline void finish(Request& request, MPI_Status* status = MPI_STATUS_IGNORE) {
  write_status(request.outcome, status);
  Endpoint& endpoint = *request.endpoint;
  const Endpoint::Guard guard(endpoint.lock());
  if (request.extras && request.extras->error) [[unlikely]]
    finish_with_error(request);
  endpoint.requests().release(request);
}

// Lets the operation go on unwatched; it is released when it completes.
void detach(Request& request);
void cancel(Request& request);

inline void send(Communicator& communicator, const Region& from, Partner to,
                 bool synchronous = false) {
  if (Request* request = try_send(communicator, from, to, synchronous)) [[unlikely]] {
    wait(*request);
    finish(*request);
  }
}

inline void receive(Communicator& communicator, const Region& into, Partner from,
                    MPI_Status* status = MPI_STATUS_IGNORE) {
  Request& request = start_receive(communicator, into, from);
  wait(request);
  finish(request, status);
}

// Looks for a message without polling. With `message`, takes it out of matching as well.
std::optional<Outcome> probe(Communicator& communicator, Partner from, Request** message = nullptr);
// Turns what a matched probe took into a receive.
Request& start_matched_receive(Request& message, const Region& into);

// A request that starts `plan` each time. It is inactive at first.
Request& persistent_request(Communicator& communicator, std::unique_ptr<Persistent> plan);
void start_persistent(Request& request);
void free_persistent(Request& request);

}  // namespace mpix::core
