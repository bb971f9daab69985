// How a thread waits on an endpoint: it polls, then helps others, yields and at last sleeps.
#pragma once

#include "core/endpoint/endpoint.hpp"
#include "threads/backoff.hpp"

namespace mpix::core {

// The caller must test its condition before each call of pause() or step(). One call arms the
// doorbell and the next sleeps, so that test is what keeps a wake-up from being missed.
class Waiter {
 public:
  // With `elsewhere`, the wait may also end through something that does not ring the endpoint's
  // doorbell, so sleeps stay short. There may be no endpoint at all.
  explicit Waiter(Endpoint* endpoint, bool elsewhere = false)
      : endpoint_(endpoint), elsewhere_(elsewhere || endpoint == nullptr) {}
  ~Waiter() {
    if (counted_) [[unlikely]]
      --endpoint_->waiters;
  }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  [[gnu::always_inline]] void step() {
    if (endpoint_->progress()) {
      reset();
    } else {
      pause();
    }
  }

  // Tells flow control that only this request's sender is awaited. The request may be null.
  void focus_on(const Request* request) { need_ = {Need::one_request, request}; }

  // What must be asked to ring the doorbell before a sleep. It may be null.
  void watch(threads::Watch* watch) { watch_ = watch; }

  // Whether the next pause may sleep.
  bool armed() const { return ticket_.has_value(); }

  // Something has happened.
  void reset() {
    backoff_.reset();
    ticket_.reset();
  }
  // Nothing has.
  void pause();

 private:
  void sleep();

  Endpoint* endpoint_;
  bool elsewhere_;
  bool counted_ = false;
  Need need_;
  threads::Watch* watch_ = nullptr;
  threads::Backoff backoff_;
  std::optional<threads::Doorbell::Ticket> ticket_;
};

template <class Condition>
[[gnu::always_inline]] inline void wait_until(Endpoint& endpoint, Condition condition) {
  if (condition()) return;
  Waiter waiter(&endpoint);
  do {
    waiter.step();
  } while (!condition());
}

// Waits for a request of the base's, and serves the endpoints meanwhile.
void wait_for_base(MPI_Request request);

// For MPI_Test and its kin, when they found nothing: a loop around them is a wait too.
void after_fruitless_test(Endpoint& endpoint);

}  // namespace mpix::core
