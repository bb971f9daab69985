// The two ways to drive a task.
#include "core/messages/tasks.hpp"

namespace mpix::core {

Outcome Pending::finish(Strand& strand) {
  Request& request = *std::exchange(request_, nullptr);
  const Outcome outcome = request.outcome;
  try {
    core::finish(request);
  } catch (const Error& error) {
    // Without its route: the message may have travelled on a communicator that users never see.
    strand.note(std::make_exception_ptr(Error(error)));
  }
  return outcome;
}

// The task has ended early, and the buffer may go with it.
void Pending::abandon() {
  if (request_->kind == Request::Kind::receive) cancel(*request_);
  detach(*request_);
}

void run(Communicator& communicator, Task task) {
  Strand strand(std::move(task));
  Waiter waiter(&communicator.endpoint());
  for (auto progress = strand.advance(); progress != Strand::Progress::finished;
       progress = strand.advance()) {
    if (progress == Strand::Progress::some) {
      waiter.reset();
      waiter.focus_on(strand.wake_source().request());
    }
    waiter.step();
  }
  strand.rethrow();
}

Request& task_request(Communicator& communicator, Request::Kind kind) {
  const Endpoint::Guard guard(communicator.endpoint().lock());
  return communicator.endpoint().requests().create(kind, communicator, Request::State::pending);
}

Request& launch(Request& request, Task task) {
  request.endpoint->scheduler().launch(request, std::move(task));
  return request;
}

}  // namespace mpix::core
