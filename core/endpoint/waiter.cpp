// A waiter's slow side.
#include "core/endpoint/waiter.hpp"

#include <algorithm>
#include <thread>

#include "core/diagnosis/stall.hpp"
#include "core/process/progress.hpp"

namespace mpix::core {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t tests_between_looks = 32;

// Since the thread last looked around, in a wait or a test.
constinit thread_local std::uint32_t fruitless_tests = 0;

bool look_around(Endpoint* endpoint, const Need& need = {}) {
  fruitless_tests = 0;
  bool worked = false;
  try {
    worked = endpoint != nullptr ? endpoint->progress_fully(true) : serve_base();
    if (!worked && endpoint != nullptr && endpoint->throttles()) worked = endpoint->relent(need);
    worked |= help_others(endpoint);
  } catch (const std::bad_alloc&) {
    // The caller's own operation is still under way, so it must go on waiting.
  }
  return worked;
}

}  // namespace

void Waiter::pause() {
  const auto advice = backoff_.pause();
  if (advice == threads::Backoff::Advice::poll) return;
  if (endpoint_ != nullptr && !std::exchange(counted_, true)) ++endpoint_->waiters;
  if (advice == threads::Backoff::Advice::sleep) return sleep();
  if (look_around(endpoint_, need_)) reset();
}

void Waiter::sleep() {
  if ((endpoint_ == nullptr || endpoint_->uses_tunnel()) && base_is_hauling()) {
    watch_for_stall(endpoint_, backoff_.waited());
    std::this_thread::yield();
    if (look_around(endpoint_, need_)) reset();
    return;
  }
  if (endpoint_ != nullptr && !ticket_) {
    ticket_ = endpoint_->doorbell().arm();
    endpoint_->rest();
    if (look_around(endpoint_, need_)) reset();
    return;
  }
  // What rings no bell is polled on a timer that backs off. Once the progress thread's own timer
  // is as quick, the base is left to that thread.
  const std::chrono::nanoseconds timer = backoff_.waited() / 8;
  const bool polled =
      elsewhere_ || !progress_thread_runs() || (endpoint_->uses_tunnel() && timer < longest_tick);
  const auto limit = std::min(polled ? std::min<std::chrono::nanoseconds>(timer, longest_tick) : 1s,
                              watch_for_stall(endpoint_, backoff_.waited()));
  if (endpoint_ == nullptr) {
    std::this_thread::sleep_for(limit);
    if (look_around(nullptr)) reset();
    return;
  }
  ++endpoint_->sleepers;
  endpoint_->doorbell().sleep(*std::exchange(ticket_, std::nullopt), limit);
  --endpoint_->sleepers;
}

void after_fruitless_test(Endpoint& endpoint) {
  if (++fruitless_tests == tests_between_looks) look_around(&endpoint);
  threads::yield_if_crowded();
}

}  // namespace mpix::core
