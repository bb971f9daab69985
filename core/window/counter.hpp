// A number that all ranks of a communicator can change atomically, such as a shared file pointer.
#pragma once

#include <cstdint>
#include <memory>

namespace mpix::core {

class Communicator;
class Window;

// It lies in a window of rank 0's. Each call returns when it has taken effect, and needs no call of
// another rank's. One that is not freed keeps its window until MPI_Finalize.
class SharedCounter {
 public:
  // Collective over an intracommunicator. It starts at 0.
  static std::unique_ptr<SharedCounter> create(Communicator& communicator);
  // Collective, and the last call.
  void free();

  explicit SharedCounter(Window& window) : window_(window) {}

  std::int64_t fetch_add(std::int64_t value);
  std::int64_t load() { return fetch_add(0); }
  void store(std::int64_t value);

 private:
  Window& window_;
};

}  // namespace mpix::core
