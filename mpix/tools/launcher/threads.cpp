// Sums the clocks of a rank's threads.
#include "mpix/tools/launcher/threads.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

namespace mpix::launcher {
namespace {

// Linux keeps three clocks for a thread, and tells them by the two lowest bits of the id. The first
// two count ticks, and only the last is exact.
enum class Count { user_and_system, user, exact };

std::int64_t read(clockid_t clock, Count count) {
  timespec time{};
  clock_gettime((clock & ~3) | static_cast<int>(count), &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

void add(MpixTimes& times, clockid_t clock) {
  const std::int64_t ticks = read(clock, Count::user_and_system);
  const std::int64_t system = ticks - read(clock, Count::user);
  times.user += read(clock, Count::exact) - system;
  times.system += system;
}

}  // namespace

void Threads::enter() {
  Thread own{gettid(), {}};
  pthread_getcpuclockid(pthread_self(), &own.clock);
  const std::lock_guard lock(mutex_);
  alive_.push_back(own);
}

void Threads::leave() {
  const std::lock_guard lock(mutex_);
  const auto own = std::find_if(alive_.begin(), alive_.end(),
                                [id = gettid()](const Thread& each) { return each.id == id; });
  if (own == alive_.end()) return;
  add(of_ended_, own->clock);
  alive_.erase(own);
}

std::vector<pid_t> Threads::ids() {
  const std::lock_guard lock(mutex_);
  std::vector<pid_t> result(alive_.size());
  std::transform(alive_.begin(), alive_.end(), result.begin(), [](auto each) { return each.id; });
  return result;
}

MpixTimes Threads::times() {
  const std::lock_guard lock(mutex_);
  MpixTimes now = of_ended_;
  for (const Thread& thread : alive_) add(now, thread.clock);
  // The sum is exact. A tick must not make either part run backwards.
  const std::int64_t total =
      std::max(now.user + now.system, last_answer_.user + last_answer_.system);
  const std::int64_t system =
      std::clamp(now.system, last_answer_.system, total - last_answer_.user);
  return last_answer_ = {total - system, system};
}

}  // namespace mpix::launcher
