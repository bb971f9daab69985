// Asks pthreads and /proc.
#include "threads/this_thread.hpp"

#include <pthread.h>
#include <sys/stat.h>

#include <algorithm>
#include <future>

namespace mpix::threads {

std::size_t stack_bytes() {
  constexpr std::size_t most = std::size_t{1} << 30;
  constinit thread_local std::size_t bytes = 0;
  if (pthread_attr_t attributes;
      bytes == 0 && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstacksize(&attributes, &bytes);
    pthread_attr_destroy(&attributes);
  }
  return std::min(bytes, most);
}

bool run_with_stack(std::size_t bytes, const std::function<void()>& function) {
  std::packaged_task<void()> task(function);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_t thread{};
  const auto start = [](void* stored) -> void* {
    (*static_cast<decltype(task)*>(stored))();
    return nullptr;
  };
  const bool started = pthread_create(&thread, &attributes, start, &task) == 0;
  pthread_attr_destroy(&attributes);
  if (!started) return false;
  pthread_join(thread, nullptr);
  task.get_future().get();
  return true;
}

int count_threads() {
  // A folder has a link from each of its subfolders, and two more.
  struct stat folder {};
  return stat("/proc/self/task", &folder) == 0 ? static_cast<int>(folder.st_nlink) - 2 : 0;
}

}  // namespace mpix::threads
