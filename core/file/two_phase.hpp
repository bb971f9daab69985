// Collective access. Ranks whose views are in short runs exchange them with aggregators, which read
// and write long runs. The others use the file themselves.
#pragma once

#include <thread>

#include "core/constructors/agreement.hpp"
#include "core/file/access.hpp"
#include "core/file/io_thread.hpp"

namespace mpix::core::file {

// What a collective access uses of its file. Only one at a time may run on the communicator.
struct Participant {
  Communicator& communicator;
  const Storage& storage;
  std::span<const int> aggregators;
  int own_index;        // among the aggregators, or -1
  IoThread* io_thread;  // null if the thread that runs the task may block
  std::thread::id caller = std::this_thread::get_id();  // it may always make a brief access
};

// If any rank comes with an error, or meets one, all throw. The references must outlive the task.
Task access_collectively(Participant self, const Access& access, LocalError error,
                         std::uint64_t& moved);

}  // namespace mpix::core::file
