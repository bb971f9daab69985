// A waiter's slow side.
#include "core/progress/waiter.hpp"

#include <algorithm>
#include <thread>

#include "core/progress/hooks.hpp"
#include "core/progress/progress_thread.hpp"
#include "core/progress/registry.hpp"
#include "core/progress/resources.hpp"
#include "net/base.hpp"

namespace mpix::core {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t tests_between_looks = 32;

// Since the thread last looked around, in a wait or a test.
constinit thread_local std::uint32_t fruitless_tests = 0;

// Spaces a thread's looks at something that the whole process shares. While they find nothing, the
// gap grows to `longest`, or until all cores together make about one in a microsecond.
class SharedLooks {
 public:
  constexpr explicit SharedLooks(std::chrono::nanoseconds longest) : longest_(longest) {}

  bool due(threads::Clock::time_point now) const { return now >= last_ + gap_; }
  void note(bool worked, threads::Clock::time_point now) {
    const auto longest =
        std::max<std::chrono::nanoseconds>(longest_, 1us * resources().topology.cores());
    gap_ = worked ? 0ns : std::min(2 * gap_ + 1us, longest);
    last_ = now;
  }

 private:
  std::chrono::nanoseconds longest_;
  threads::Clock::time_point last_;
  std::chrono::nanoseconds gap_{};
};
constinit thread_local SharedLooks looks_at_base(0ns);
// Such a look takes from the other endpoints' threads the lines that they use in every call.
constinit thread_local SharedLooks looks_at_others(neglect / 2);

// With `thorough`, as before a sleep, it leaves out nothing.
bool look_around(Endpoint* endpoint, const Need& need = {}, bool thorough = true) {
  fruitless_tests = 0;
  thorough |= endpoint == nullptr;
  const auto now = threads::Clock::now();
  const bool shared = thorough || looks_at_base.due(now);
  bool worked = false;
  try {
    const bool served = shared && transports().serve();
    worked = endpoint != nullptr ? endpoint->progress_fully(true) : served;
    if (!worked && endpoint != nullptr && endpoint->matcher().throttles())
      worked = endpoint->grant_credit(need);
    if (!worked && endpoint != nullptr && endpoint->listeners().expect_answers()) {
      const Endpoint::Guard guard(endpoint->lock());
      endpoint->listeners().remind();
    }
    if (!shared) return worked;
    // In MPI_Finalize no progress thread reads the events that show a resting port's work.
    if (!progress_thread_runs() && count_endpoints() > 0) transports().serve(true);
    const bool helps = thorough || looks_at_others.due(now);
    const bool helped = helps && help_others(endpoint);
    if (endpoint != nullptr) {
      const auto end = threads::Clock::now();
      looks_at_base.note(served || helped, end);
      if (helps) looks_at_others.note(helped, end);
    }
    worked |= helped;
  } catch (const std::bad_alloc&) {
    // The caller's own operation is still under way, so it must go on waiting.
  }
  return worked;
}

}  // namespace

void Waiter::pause() {
  const auto count = [this] {
    if (endpoint_ != nullptr && !std::exchange(counted_, true)) ++endpoint_->waiters;
  };
  // On a crowded node, the first pause may already give the core away.
  if (threads::crowded()) count();
  const auto advice = backoff_.pause();
  if (advice == threads::Backoff::Advice::poll) return;
  count();
  if (advice == threads::Backoff::Advice::sleep) return sleep();
  if (look_around(endpoint_, need_, false)) reset();
}

void Waiter::sleep() {
  const net::Polling polling = transports().polling(
      endpoint_ != nullptr ? endpoint_->polled_transports() : net::TransportSet::all());
  if (polling == net::Polling::continuous) {
    progress_hooks.before_sleep(endpoint_, backoff_.waited());
    std::this_thread::yield();
    if (look_around(endpoint_, need_)) reset();
    return;
  }
  if (endpoint_ != nullptr && !ticket_) {
    ticket_ = endpoint_->doorbell().arm(watch_);
    endpoint_->rest();
    if (look_around(endpoint_, need_)) reset();
    return;
  }
  // What does not ring the doorbell is polled on a timer that backs off. Once that timer is as slow
  // as the progress thread's, the transports are left to that thread.
  const std::chrono::nanoseconds timer = backoff_.waited() / 8;
  const bool polled = elsewhere_ || !progress_thread_runs() ||
                      (polling != net::Polling::none && timer < longest_tick);
  const auto limit = std::min(polled ? std::min<std::chrono::nanoseconds>(timer, longest_tick) : 1s,
                              progress_hooks.before_sleep(endpoint_, backoff_.waited()));
  if (endpoint_ == nullptr) {
    std::this_thread::sleep_for(limit);
    if (look_around(nullptr)) reset();
    return;
  }
  ++endpoint_->sleepers;
  endpoint_->doorbell().sleep(*ticket_, limit);
  --endpoint_->sleepers;
  // Arming interrupts every core that runs a rank, so a timed wake-up does not do it again.
  if (endpoint_->doorbell().rang_since(*ticket_)) {
    ticket_.reset();
  } else if (look_around(endpoint_, need_)) {
    reset();
  }
}

void wait_for_base(MPI_Request request) {
  Waiter waiter(nullptr);
  for (int done = 0;; waiter.pause()) {
    check_code(MPIX_BASE(Test)(&request, &done, MPI_STATUS_IGNORE));
    if (done != 0) return;
    std::this_thread::yield();
  }
}

void after_fruitless_test(Endpoint& endpoint) {
  if (++fruitless_tests == tests_between_looks) look_around(&endpoint, {}, false);
  threads::yield_if_crowded();
}

}  // namespace mpix::core
