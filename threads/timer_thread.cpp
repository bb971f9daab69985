// The timer thread, on ppoll.
#include "threads/timer_thread.hpp"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <system_error>

#include "threads/signals.hpp"

namespace mpix::threads {

TimerThread::TimerThread(const char* name, const std::vector<int>& processors,
                         const std::vector<int>& descriptors, Tick tick)
    : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (event_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  const SignalsBlocked blocked;
  try {
    std::vector<pollfd> watched{{event_, POLLIN, 0}};
    for (const int descriptor : descriptors) watched.push_back({descriptor, POLLIN, 0});
    thread_ = std::thread(&TimerThread::run, this, std::move(watched), std::move(tick));
  } catch (...) {
    close(event_);
    throw;
  }

  pthread_setname_np(thread_.native_handle(), name);
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int processor : processors) CPU_SET(processor, &set);
  pthread_setaffinity_np(thread_.native_handle(), sizeof set, &set);
}

TimerThread::~TimerThread() {
  stopping_ = true;
  wake();
  thread_.join();
  close(event_);
}

void TimerThread::wake() const { eventfd_write(event_, 1); }

void TimerThread::run(std::vector<pollfd> watched, const Tick& tick) {
  while (!stopping_) {
    const auto nanoseconds = tick().count();
    const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    ppoll(watched.data(), watched.size(), &timeout, nullptr);
    if (eventfd_t count = 0; watched[0].revents != 0) eventfd_read(event_, &count);
  }
}

}  // namespace mpix::threads
