// The alarms, on epoll.
#include "net/ofi/alarms.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <utility>

namespace mpix::net::ofi {

Alarms::Alarms() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

Alarms::~Alarms() {
  if (epoll_ >= 0) close(epoll_);
}

bool Alarms::serve() {
  std::array<epoll_event, 16> events{};
  const int count = epoll_ < 0 ? 0 : epoll_wait(epoll_, events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) {
    const std::lock_guard lock(mutex_);
    const auto found = by_descriptor_.find(events[i].data.fd);
    if (found == by_descriptor_.end()) continue;
    Alarm& alarm = *found->second;
    alarm.went_off_ = true;
    alarm.disarm();
    alarm.doorbell_.ring();
  }
  return count > 0;
}

Alarm::Alarm(Alarms& alarms, int descriptor, threads::Doorbell& doorbell)
    : alarms_(alarms), descriptor_(descriptor), doorbell_(doorbell) {
  const std::lock_guard lock(alarms_.mutex_);
  alarms_.by_descriptor_.emplace(descriptor_, this);
}

void Alarm::cancel() {
  const std::lock_guard lock(alarms_.mutex_);
  disarm();
  alarms_.by_descriptor_.erase(std::exchange(descriptor_, -1));
}

void Alarm::arm() {
  if (pollfd watched{descriptor_, POLLIN, 0}; poll(&watched, 1, 0) > 0) {
    went_off_ = true;
    return;
  }
  if (is_armed()) return;
  const std::lock_guard lock(alarms_.mutex_);
  epoll_event event{EPOLLIN, {.fd = descriptor_}};
  armed_ = epoll_ctl(alarms_.epoll_, EPOLL_CTL_ADD, descriptor_, &event) == 0;
  if (armed_) ++alarms_.armed_;
}

void Alarm::disarm() {
  if (!armed_.exchange(false)) return;
  --alarms_.armed_;
  epoll_ctl(alarms_.epoll_, EPOLL_CTL_DEL, descriptor_, nullptr);
}

// Its event is edge-triggered, so nobody has to read it.
WakeUpTimer::WakeUpTimer(const Alarms* alarms)
    : descriptor_(alarms != nullptr ? timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC) : -1) {
  epoll_event event{EPOLLIN | EPOLLET, {.fd = descriptor_}};
  if (alarms != nullptr && exists() &&
      epoll_ctl(alarms->epoll_, EPOLL_CTL_ADD, descriptor_, &event) != 0)
    close(std::exchange(descriptor_, -1));
}

WakeUpTimer::~WakeUpTimer() {
  if (exists()) close(descriptor_);
}

void WakeUpTimer::set(std::chrono::nanoseconds delay) const {
  const itimerspec time{{}, {0, delay.count()}};
  timerfd_settime(descriptor_, 0, &time, nullptr);
}

}  // namespace mpix::net::ofi
