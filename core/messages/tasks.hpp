// Runs tasks on a communicator, and lets them await messages.
#pragma once

#include "core/messages/messages.hpp"

namespace mpix::core {

// Owns a send or receive inside a task:
//
//   Pending receive(start_receive(communicator, into, from));
//   co_await Pending(try_send(communicator, data, to));
//   const Outcome outcome = co_await receive;
//
// A failure, such as a truncation, does not throw. The task goes on, so that other ranks are not
// left waiting, and reports it at its end.
class Pending {
 public:
  Pending() = default;
  explicit Pending(Request* request) : request_(request) {}
  explicit Pending(Request& request) : request_(&request) {}
  Pending(Pending&& other) noexcept : request_(std::exchange(other.request_, nullptr)) {}
  Pending& operator=(Pending&& other) noexcept {
    std::swap(request_, other.request_);
    return *this;
  }
  ~Pending() {
    if (request_ != nullptr) [[unlikely]]
      abandon();
  }

  bool complete() const { return request_ == nullptr || request_->complete(); }

  Request& request() const { return *request_; }

  struct Awaiter {
    bool operator()() const { return pending.complete(); }
    bool await_ready() const { return pending.request_ == nullptr; }
    bool await_suspend(Task::Handle task) {
      strand = task.promise().strand;
      strand->wait_for(*this, WakeSource::completion(*pending.request_));
      return !pending.complete();
    }
    Outcome await_resume() {
      return pending.request_ != nullptr ? pending.finish(*strand) : Outcome{};
    }

    Pending& pending;
    Strand* strand = nullptr;
  };
  Awaiter operator co_await() { return {*this}; }

 private:
  Outcome finish(Strand& strand);
  void abandon();

  Request* request_ = nullptr;
};

// The blocking form: drives the task to its end on this thread, and throws its error.
void run(Communicator& communicator, Task task);

Request& task_request(Communicator& communicator, Request::Kind kind);

// The nonblocking form: takes the task that make(outcome) returns as far as it goes now, and leaves
// the rest to progress. The task may write the outcome, which becomes its request's status.
template <class Make>
Request& launch(Communicator& communicator, Request::Kind kind, Make make) {
  Request& request = task_request(communicator, kind);
  Endpoint& endpoint = communicator.endpoint();
  try {
    endpoint.scheduler().launch(request, make(request.outcome));
  } catch (...) {
    const Endpoint::Guard guard(endpoint.lock());
    endpoint.requests().release(request);
    throw;
  }
  return request;
}
inline Request& launch(Communicator& communicator, Task task) {
  return launch(communicator, Request::Kind::collective, [&](Outcome&) { return std::move(task); });
}

}  // namespace mpix::core
