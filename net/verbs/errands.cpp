// Queues errands, and starts the threads for those that wait for the network.
#include "net/verbs/errands.hpp"

#include <thread>
#include <utility>

#include "threads/signals.hpp"

namespace mpix::net::verbs {
namespace {

// An address that nobody answers for holds a thread for a second, and should not hold up others.
constexpr int most_threads = 16;

}  // namespace

void Errands::push(Errand& errand, Waits waits) {
  errand.next_ = nullptr;
  errand.busy_.store(true, std::memory_order_relaxed);
  ++unfinished_;
  const std::lock_guard lock(mutex_);
  Queue& queue = waits == Waits::for_network ? for_network_ : for_kernel_;
  (queue.size++ == 0 ? queue.first : queue.last->next_) = &errand;
  queue.last = &errand;
  note_pending();
}

bool Errands::lacks_thread() const {
  return for_network_.size > starting_threads_ && threads_ < most_threads;
}

void Errands::note_pending() {
  pending_.store(for_kernel_.size > 0 || lacks_thread(), std::memory_order_relaxed);
}

void Errands::run_first(Queue& queue, std::unique_lock<std::mutex>& lock) {
  Errand& errand = *std::exchange(queue.first, queue.first->next_);
  --queue.size;
  note_pending();
  lock.unlock();
  errand.run_(errand.owner_);
  errand.busy_.store(false, std::memory_order_release);
  --unfinished_;
  doorbell_.ring();
  lock.lock();
}

bool Errands::run_one() {
  std::unique_lock lock(mutex_);
  if (!lacks_thread()) {
    if (for_kernel_.size == 0) return false;
    ++attendants_;
    run_first(for_kernel_, lock);
    --attendants_;
    return true;
  }
  ++threads_;
  ++starting_threads_;
  note_pending();
  lock.unlock();
  try {
    const threads::SignalsBlocked blocked;
    std::thread(&Errands::serve_network, this).detach();
  } catch (const std::exception&) {
    serve_network();
  }
  return true;
}

void Errands::serve_network() {
  std::unique_lock lock(mutex_);
  --starting_threads_;
  while (for_network_.size > 0) run_first(for_network_, lock);
  --threads_;
  thread_ended_.notify_all();
}

void Errands::stop() {
  std::unique_lock lock(mutex_);
  for_kernel_ = for_network_ = {};
  thread_ended_.wait(lock, [&] { return threads_ == 0; });
}

}  // namespace mpix::net::verbs
