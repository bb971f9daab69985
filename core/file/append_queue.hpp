// Combines the small writes that the ranks of one process make at the shared pointer at once. The
// system would let them in one at a time. Here one rank moves the pointer and writes for all that
// wait.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "core/error.hpp"
#include "core/file/access.hpp"
#include "core/window/counter.hpp"

namespace mpix::core {
class Endpoint;
}

namespace mpix::core::file {

// One for each process that has opened the file.
class AppendQueue {
 public:
  static bool takes(const Buffer& memory, const Modes& modes, const Storage& storage);

  // Returns when the bytes have been handed to the system, by this rank or by another. If a
  // combined write fails, it fails for all ranks that have a part in it.
  void append(const Buffer& memory, const View& view, Endpoint& endpoint, SharedCounter& pointer,
              const Storage& storage);

 private:
  // It lies on the stack of the rank that waits for it.
  struct alignas(64) Record {
    Buffer memory;
    const View* view;
    Record* next = nullptr;
    // Its rank polls this, and would take the line from a leader that is still using the rest.
    alignas(64) std::atomic<bool> done{false};
    std::optional<Error> error{};
  };

  void lead(SharedCounter& pointer, const Storage& storage);
  void write(Record* records, SharedCounter& pointer, const Storage& storage);

  alignas(64) std::atomic<Record*> waiting_{nullptr};
  alignas(64) std::atomic<bool> has_leader_{false};
  // The leader's.
  alignas(64) int writers_ = 1;  // how many have been seen lately
  std::vector<std::byte> joined_;
};

}  // namespace mpix::core::file
