// Hands jobs to the thread, and wakes their tasks.
#include "core/file/io_thread.hpp"

#include <system_error>

#include "core/progress/resources.hpp"

namespace mpix::core::file {

// It lies in the frame of its task.
struct IoThread::Entry {
  const std::function<void()>& job;
  std::exception_ptr error{};
  std::atomic<bool> done{false};
};

void IoThread::start() {
  const std::lock_guard lock(mutex_);
  if (thread_) return;
  try {
    thread_ = std::make_unique<threads::TimerThread>("mpix-io", resources().topology.allowed(),
                                                     std::vector<int>(), [this] {
                                                       serve();
                                                       return std::chrono::hours(1);
                                                     });
  } catch (const std::system_error& error) {
    fail(MPI_ERR_OTHER, "the thread for nonblocking I/O cannot start (see ulimit -u and -n): {}",
         error.what());
  }
}

void IoThread::stop() {
  std::unique_ptr<threads::TimerThread> joined_last;
  const std::lock_guard lock(mutex_);
  joined_last = std::move(thread_);
}

void IoThread::serve() {
  for (std::unique_lock lock(mutex_); !queue_.empty(); lock.lock()) {
    Entry* entry = queue_.front();
    queue_.pop_front();
    lock.unlock();
    try {
      entry->job();
    } catch (...) {
      entry->error = std::current_exception();
    }
    const WakeSource source = WakeSource::event(entry);
    const threads::Helping helping;
    const Endpoint::Guard guard(endpoint_.lock());
    entry->done.store(true, std::memory_order_release);
    endpoint_.scheduler().wake(source);
  }
}

Task IoThread::run(IoThread* thread, const std::function<void()>& job) {
  if (thread == nullptr) {
    job();
    co_return;
  }
  Entry entry{job};
  {
    const std::lock_guard lock(thread->mutex_);
    thread->queue_.push_back(&entry);
    if (thread->thread_) thread->thread_->wake();
  }
  const auto done = [&] { return entry.done.load(std::memory_order_acquire); };
  co_await until(done, WakeSource::event(&entry));
  if (entry.error) std::rethrow_exception(entry.error);
}

}  // namespace mpix::core::file
