// Polls, parks and wakes tasks.
#include "core/endpoint/scheduler.hpp"

#include "core/endpoint/endpoint.hpp"

namespace mpix::core {
namespace {

// Polling notices a quick answer sooner than waking would, as long as there are few tasks to poll.
constexpr int polls_before_parking = 32;
constexpr std::size_t most_polled_tasks = 8;

Key key_of(const WakeSource& source) {
  return {Context{reinterpret_cast<std::uintptr_t>(source.object)}, source.number};
}

template <class Value>
void add_under_lock(std::atomic<Value>& counter, Value change) {
  counter.store(counter.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
}

}  // namespace

bool Scheduler::has_work() const {
  const std::uint64_t awaited = awaited_signals_.load(std::memory_order_relaxed);
  return unparked_.load(std::memory_order_relaxed) != 0 ||
         (awaited != 0 && (endpoint_.doorbell().signals() & awaited) != 0);
}

void Scheduler::launch(Request& request, Task task) {
  IntrusiveQueue<ScheduledTask> alone;
  alone.push(*new ScheduledTask(request, std::move(task)));
  advance(alone, 1);
}

// Tasks call users' ops, so they are taken out and advanced without the lock.
bool Scheduler::run() {
  if (!has_work()) return false;
  IntrusiveQueue<ScheduledTask> entries;
  {
    const Endpoint::Guard guard(endpoint_.lock());
    take_signals(awaited_signals_.load(std::memory_order_relaxed));
    // Another thread has some, and may have passed one that has become ready since.
    if (advancing_ > 0) missed_ = true;
    if (runnable_.empty()) return false;
    std::swap(entries, runnable_);
    ++advancing_;
  }
  return advance(entries, 0);
}

bool Scheduler::advance(IntrusiveQueue<ScheduledTask> entries, std::size_t added) {
  bool worked = false;
  for (ScheduledTask& entry : entries) {
    const auto progress = entry.strand->advance();
    entry.fruitless_polls = progress == Strand::Progress::none ? entry.fruitless_polls + 1 : 0;
    worked |= progress != Strand::Progress::none;
    if (progress != Strand::Progress::finished) continue;
    try {
      entry.strand->rethrow();
    } catch (...) {
      entry.error = current_error();
    }
    entry.strand.reset();
  }

  const Endpoint::Guard guard(endpoint_.lock());
  count_ += added;
  advancing_ -= 1 - added;
  add_under_lock(unparked_, added);
  while (!entries.empty()) {
    ScheduledTask& entry = entries.front();
    entries.pop();
    const bool keeps_polling = entry.fruitless_polls < polls_before_parking &&
                               unparked_.load(std::memory_order_relaxed) <= most_polled_tasks;
    if (entry.strand && (keeps_polling || !park(entry))) {
      runnable_.push(entry);
      continue;
    }
    add_under_lock(unparked_, std::size_t{0} - 1);
    if (entry.strand) continue;
    const std::unique_ptr<ScheduledTask> finished(&entry);
    --count_;
    if (entry.error) endpoint_.requests().set_error(entry.request, [&] { return *entry.error; });
    endpoint_.requests().complete(entry.request);
  }
  endpoint_.pending().set(PendingWork::tasks, count_ > 0);
  if (std::exchange(missed_, false) || worked) endpoint_.doorbell().ring();
  return worked;
}

// False if the task must go on being polled.
bool Scheduler::park(ScheduledTask& entry) {
  const WakeSource& source = entry.strand->wake_source();
  entry.fruitless_polls = polls_before_parking;
  if (source.kind == WakeSource::Kind::none) return false;
  // An old signal must be cleared before the last look, or a new one could not be told from it.
  if (source.kind == WakeSource::Kind::signal) {
    take_signals(source.number);
    source.watch->enlist();
    threads::full_fence();
  }
  if (entry.strand->ready()) {
    missed_ = true;
    return false;
  }
  entry.key = key_of(source);
  parked_.push(entry);
  if (Request* request = source.request()) request->wakes_task = true;
  if (source.kind == WakeSource::Kind::signal)
    awaited_signals_.fetch_or(source.number, std::memory_order_relaxed);
  return true;
}

void Scheduler::take_signals(std::uint64_t bits) {
  if (bits == 0) return;
  const std::uint64_t taken = endpoint_.doorbell().take_signals(bits);
  if (taken == 0) return;
  awaited_signals_.fetch_and(~taken, std::memory_order_relaxed);
  for (std::uint64_t left = taken; left != 0; left &= left - 1)
    wake({WakeSource::Kind::signal, nullptr, left & -left});
}

void Scheduler::wake(const WakeSource& source) {
  if (Request* request = source.request()) request->wakes_task = false;
  while (!parked_.empty()) {
    const auto place = parked_.find(key_of(source));
    if (*place == nullptr) break;
    runnable_.push(static_cast<ScheduledTask&>(parked_.pop(place)));
    add_under_lock(unparked_, std::size_t{1});
  }
  endpoint_.doorbell().ring();
}

void Scheduler::park_soon() {
  for (ScheduledTask& entry : runnable_) entry.fruitless_polls = polls_before_parking;
}

void Scheduler::abandon_all() {
  for (KeyedItem* entry : parked_.items()) {
    parked_.remove(*entry);
    runnable_.push(static_cast<ScheduledTask&>(*entry));
  }
  while (!runnable_.empty()) {
    const std::unique_ptr<ScheduledTask> entry(&runnable_.front());
    runnable_.pop();
  }
}

}  // namespace mpix::core
