// Advances an endpoint's nonblocking tasks. A task is polled for a while after each step, and then
// parked until its wake source fires, so tasks that cannot advance cost other messages nothing.
#pragma once

#include <atomic>

#include "core/endpoint/intrusive_queue.hpp"
#include "core/endpoint/request.hpp"
#include "core/endpoint/task.hpp"

namespace mpix::core {

class Scheduler {
 public:
  explicit Scheduler(Endpoint& endpoint) : endpoint_(endpoint) {}

  // ---- Called without the endpoint's lock ----

  // Starts the task. The request completes when it has finished. If this throws, it has not
  // started.
  void launch(Request& request, Task task);
  // Advances the tasks that are not parked, and says whether any moved.
  bool run();
  bool has_work() const;
  // Destroys the tasks, when no other thread can reach the endpoint.
  void abandon_all();

  // ---- Called under the lock ----

  // Makes the tasks that wait for this source runnable, and rings the doorbell.
  void wake(const WakeSource& source);
  // The next run parks every task that cannot advance, so that its source rings the doorbell.
  void park_soon();

 private:
  struct ScheduledTask : KeyedItem, Recycled {
    ScheduledTask(Request& request, Task task)
        : request(request), strand(std::in_place, std::move(task)) {}

    Request& request;
    std::optional<Strand> strand;  // gone once it has finished
    std::optional<Error> error;
    int fruitless_polls = 0;
  };

  bool advance(IntrusiveQueue<ScheduledTask> entries, std::size_t added);
  bool park(ScheduledTask& entry);
  void take_signals(std::uint64_t bits);

  Endpoint& endpoint_;
  IntrusiveQueue<ScheduledTask> runnable_;
  KeyTable parked_;
  std::size_t count_ = 0;
  std::size_t advancing_ = 0;  // threads that have taken tasks out
  bool missed_ = false;
  // Written under the lock.
  std::atomic<std::size_t> unparked_{0};
  std::atomic<std::uint64_t> awaited_signals_{0};
};

}  // namespace mpix::core
