// The list of hooks.
#include "core/diagnosis/hooks.hpp"

#include "core/diagnosis/absentees.hpp"
#include "core/diagnosis/collective_check.hpp"
#include "core/diagnosis/leftovers.hpp"
#include "core/diagnosis/stall.hpp"
#include "core/diagnosis/statistics.hpp"
#include "core/progress/hooks.hpp"

namespace mpix::core {

void install_diagnosis() {
  progress_hooks.before_sleep = watch_for_stall;
  progress_hooks.before_close = [](Endpoint& endpoint) {
    record_statistics(endpoint);
    if (checking) note_leftovers(endpoint);
  };
  Communicator::before_destruction = note_last_count;
  CollectiveCheck::make = make_collective_check;
}

}  // namespace mpix::core
