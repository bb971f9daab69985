// The threads of one rank, and the processor time that they have used.
#pragma once

#include <sys/types.h>

#include <ctime>
#include <mutex>
#include <vector>

#include "mpix/tools/launcher/host.h"

namespace mpix::launcher {

class Threads {
 public:
  // Called by each thread for itself.
  void enter();
  void leave();

  // The kernel's ids of those that are alive, the oldest first.
  std::vector<pid_t> ids();
  MpixTimes times();

 private:
  struct Thread {
    pid_t id;
    clockid_t clock;
  };

  std::mutex mutex_;
  std::vector<Thread> alive_;
  MpixTimes of_ended_{};
  MpixTimes last_answer_{};
};

}  // namespace mpix::launcher
