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
    // After a lack of memory the task must not go on, or it would pass on data that it never got.
    if (error.error_class() == MPI_ERR_NO_MEM) throw Error(error);
    strand.note(std::make_exception_ptr(Error(error)));
  }
  return outcome;
}

// When an exception ends a task, the buffers in its frame go next, so the operation must be over.
void Pending::abandon() {
  if (request_->kind == Request::Kind::receive) cancel(*request_);
  if (std::uncaught_exceptions() > 0 && !request_->complete()) {
    Waiter waiter(request_->endpoint);
    for (bool asked = false; !request_->complete(); waiter.step()) {
      try {
        if (!asked) cancel(*request_);
        asked = true;
      } catch (const std::bad_alloc&) {
        // The next round tries again.
      }
    }
  }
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
      waiter.watch(strand.wake_source().watch);
    }
    waiter.step();
  }
  strand.rethrow();
}

Request& task_request(Communicator& communicator, Request::Kind kind) {
  const Endpoint::Guard guard(communicator.endpoint().lock());
  return communicator.endpoint().requests().create(kind, communicator, Request::State::pending);
}

}  // namespace mpix::core
