// A background thread that calls a function whenever its time is up or a descriptor is readable.
#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <vector>

namespace mpix::threads {

// It takes no signals: they are the program's.
class TimerThread {
 public:
  // Returns how long to sleep at most.
  using Tick = std::function<std::chrono::nanoseconds()>;

  // Runs on any of `processors`, even if its creator is pinned.
  TimerThread(const char* name, const std::vector<int>& processors,
              const std::vector<int>& descriptors, Tick tick);
  ~TimerThread();
  TimerThread(const TimerThread&) = delete;
  TimerThread& operator=(const TimerThread&) = delete;

  void wake() const;

 private:
  void run(std::vector<pollfd> watched, const Tick& tick);

  int event_;
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace mpix::threads
