// The parts of sends and receives that are off the fast path.
#include "core/messages/messages.hpp"

namespace mpix::core {

using Kind = Request::Kind;
using State = Request::State;

void send_with(Request& send, const Region& from, Partner to, bool synchronous) {
  Communicator& communicator = communicator_of(send);
  Endpoint& endpoint = communicator.endpoint();
  Peer& peer = communicator.peer(to.rank);
  send.key = {context_of(communicator, to), communicator.rank(), to.tag};
  endpoint.requests().set_region(send, from);
  try {
    endpoint.sender().start(send, peer, synchronous);
  } catch (...) {
    endpoint.requests().clear_region(send);
    throw;
  }
}

Request& start_pending_send(Communicator& communicator, const Region& from, Partner to,
                            bool synchronous) {
  RequestPool& requests = communicator.endpoint().requests();
  Request& send = requests.create(Kind::send, communicator, State::pending);
  try {
    send_with(send, from, to, synchronous);
  } catch (...) {
    requests.discard(send);
    throw;
  }
  return send;
}

Request& completed_request(Communicator& communicator) {
  const Endpoint::Guard guard(communicator.endpoint().lock());
  return communicator.endpoint().requests().create(Kind::send, communicator, State::complete);
}

void wait_slowly(Request& request) {
  Waiter waiter(request.endpoint);
  waiter.focus_on(&request);
  while (!request.complete()) waiter.step();
}

void finish_with_error(Request& request) {
  const RoutedError error = communicator_of(request).route(*request.extras->error);
  request.endpoint->requests().release(request);
  throw RoutedError(error);
}

void detach(Request& request) {
  Endpoint& endpoint = *request.endpoint;
  const Endpoint::Guard guard(endpoint.lock());
  request.detached = true;
  if (request.complete()) endpoint.requests().release(request);
}

void cancel(Request& request) {
  Endpoint& endpoint = *request.endpoint;
  const Endpoint::Guard guard(endpoint.lock());
  endpoint.cancel(request);
}

std::optional<Outcome> probe(Communicator& communicator, Partner from, Request** message) {
  if (from.rank == MPI_PROC_NULL) return from_nobody;
  Endpoint& endpoint = communicator.endpoint();
  const Endpoint::Guard guard(endpoint.lock());
  UnexpectedMessage* found =
      endpoint.matcher().probe(communicator, {context_of(communicator, from), from.rank, from.tag});
  if (found == nullptr) return {};
  if (message != nullptr) {
    std::unique_ptr<RequestExtras, DeleteExtras> extras(new RequestExtras);
    extras->message = found;
    *message = &endpoint.requests().create(Kind::message, communicator, State::pending);
    (*message)->extras = std::move(extras);
    endpoint.matcher().claim(*found);
  }
  const auto rts = rts_in(*found);
  return Outcome{found->key.source(), found->key.tag(), rts ? rts->bytes : found->bytes};
}

Request& start_matched_receive(Request& message, const Region& into) {
  const Endpoint::Guard guard(message.endpoint->lock());
  // The one step that can fail comes first, so that the message can still be received afterwards.
  if (rts_in(*message.extras->message)) message.endpoint->rendezvous().make_room();
  message.kind = Kind::receive;
  message.endpoint->requests().set_region(message, into);
  message.endpoint->matcher().take(message, *std::exchange(message.extras->message, nullptr));
  return message;
}

Request& persistent_request(Communicator& communicator, std::unique_ptr<Persistent> plan) {
  const Endpoint::Guard guard(communicator.endpoint().lock());
  Request& request =
      communicator.endpoint().requests().create(Kind::persistent, communicator, State::pending);
  request.extend().persistent = std::move(plan);
  return request;
}

void start_persistent(Request& request) {
  Persistent& plan = *request.extras->persistent;
  if (plan.active != nullptr) fail(MPI_ERR_REQUEST, "the persistent request is active already");
  plan.active = &plan.start();
}

void free_persistent(Request& request) {
  if (Request* active = request.extras->persistent->active) detach(*active);
  request.extras->persistent->on_free();
  request.extras->persistent.reset();
  Endpoint& endpoint = *request.endpoint;
  const Endpoint::Guard guard(endpoint.lock());
  endpoint.requests().release(request);
}

}  // namespace mpix::core
