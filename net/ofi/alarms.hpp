// Watches the descriptors of resting ports, behind one descriptor for the progress thread.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <unordered_map>

#include "threads/doorbell.hpp"

namespace mpix::net::ofi {

class Alarm;

// Any thread may call it.
class Alarms {
 public:
  Alarms();
  ~Alarms();
  Alarms(const Alarms&) = delete;
  Alarms& operator=(const Alarms&) = delete;

  // -1 if the system has refused one. No alarm can then be armed.
  int descriptor() const { return epoll_; }
  bool any() const { return armed_.load(std::memory_order_relaxed) > 0; }
  // Sets off the alarms whose descriptors are readable, and says whether there was any.
  bool serve();

 private:
  friend class Alarm;
  friend class WakeUpTimer;

  int epoll_;
  std::atomic<int> armed_{0};
  std::mutex mutex_;
  std::unordered_map<int, Alarm*> by_descriptor_;
};

// A port's descriptor is in the shared set only from arm() until its first event. So the traffic of
// an endpoint that is being polled wakes no thread, and takes none of that set's locks.
class Alarm {
 public:
  Alarm(Alarms& alarms, int descriptor, threads::Doorbell& doorbell);
  ~Alarm() { cancel(); }
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  // Goes off at once, without a ring, if the descriptor is readable already.
  void arm();
  // For good. Call it, or destroy the alarm, before the descriptor is closed.
  void cancel();
  bool is_armed() const { return armed_.load(std::memory_order_relaxed); }
  // Whether it has gone off since the last call.
  bool take_event() {
    return went_off_.load(std::memory_order_relaxed) && went_off_.exchange(false);
  }

 private:
  friend class Alarms;

  void disarm();

  Alarms& alarms_;
  int descriptor_;
  threads::Doorbell& doorbell_;
  std::atomic<bool> armed_{false};
  std::atomic<bool> went_off_{false};
};

// Wakes the progress thread, which then looks for neglected endpoints.
class WakeUpTimer {
 public:
  explicit WakeUpTimer(const Alarms* alarms);
  ~WakeUpTimer();
  WakeUpTimer(const WakeUpTimer&) = delete;
  WakeUpTimer& operator=(const WakeUpTimer&) = delete;

  // False without alarms, or if the system has refused a timer.
  bool exists() const { return descriptor_ >= 0; }
  // For less than a second. Zero stops it.
  void set(std::chrono::nanoseconds delay) const;

 private:
  int descriptor_;
};

}  // namespace mpix::net::ofi
