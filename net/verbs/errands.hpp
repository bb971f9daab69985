// The verbs calls that can block, which must not be made under an endpoint's lock.
//
// Code under the lock starts an errand, and a later poll finds it no longer busy. In between, the
// polling thread has run it after releasing the lock. One that waits for the network, as resolving
// a RoCE address can for seconds, runs on a short-lived thread instead.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "threads/doorbell.hpp"

namespace mpix::net::verbs {

// Its owner stays alive while it is busy, and leaves alone all that it touches.
class Errand {
 public:
  bool busy() const { return busy_.load(std::memory_order_acquire); }

 private:
  friend class Errands;

  Errand* next_ = nullptr;
  void (*run_)(void*) = nullptr;
  void* owner_ = nullptr;
  std::atomic<bool> busy_{false};
};

// One endpoint's errands. Any thread may call it.
class Errands {
 public:
  enum class Waits : std::uint8_t { for_kernel, for_network };

  // `pending` is kept true while run_one() has something to do.
  Errands(std::atomic<bool>& pending, threads::Doorbell& doorbell)
      : pending_(pending), doorbell_(doorbell) {}

  // Has `owner.*method` called, which does not throw. Needs no memory.
  template <auto method, class Owner>
  void start(Errand& errand, Owner& owner, Waits waits = Waits::for_kernel) {
    errand.run_ = [](void* stored) { (static_cast<Owner*>(stored)->*method)(); };
    errand.owner_ = &owner;
    push(errand, waits);
  }

  // Only one, so that a poll can put its result to use while the next is being made.
  bool run_one();
  // Whether a thread that polls the endpoint is in the middle of one.
  bool is_attended() const { return attendants_.load(std::memory_order_relaxed) > 0; }
  bool idle() const { return unfinished_.load() == 0; }
  // Drops those that have not begun, and waits for the others. Their owners may then be destroyed.
  void stop();

 private:
  struct Queue {
    Errand* first = nullptr;
    Errand* last = nullptr;
    int size = 0;
  };

  void push(Errand& errand, Waits waits);
  void run_first(Queue& queue, std::unique_lock<std::mutex>& lock);
  bool lacks_thread() const;
  void note_pending();
  void serve_network();

  std::atomic<bool>& pending_;
  threads::Doorbell& doorbell_;
  std::atomic<int> unfinished_{0};
  std::atomic<int> attendants_{0};
  std::mutex mutex_;  // never held while an errand runs
  std::condition_variable thread_ended_;
  Queue for_kernel_;
  Queue for_network_;
  int threads_ = 0;
  int starting_threads_ = 0;
};

}  // namespace mpix::net::verbs
