// The thread that makes the system calls of a rank's nonblocking accesses to one file. Any thread
// may advance a task, the progress thread too, and none of those may block on a file.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "core/endpoint/endpoint.hpp"
#include "threads/timer_thread.hpp"

namespace mpix::core::file {

class IoThread {
 public:
  explicit IoThread(Endpoint& endpoint) : endpoint_(endpoint) {}

  // Does nothing if the thread runs already. A file that is only used by blocking calls has none.
  void start();
  // Waits for the job that is running. Tasks whose jobs come later never end.
  void stop();

  // Runs the job on `thread`, or right here if that is null, and throws what it threw. Jobs run in
  // order, so none may wait for a message. The job must outlive the task.
  static Task run(IoThread* thread, const std::function<void()>& job);

 private:
  struct Entry;
  void serve();

  Endpoint& endpoint_;
  std::mutex mutex_;
  std::deque<Entry*> queue_;
  std::unique_ptr<threads::TimerThread> thread_;
};

}  // namespace mpix::core::file
