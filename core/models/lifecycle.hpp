// Starts the layer after the base's MPI_Init, and ends it within the base's MPI_Finalize.
#pragma once

#include "core/runtime.hpp"

namespace mpix::core {

class Lifecycle {
 public:
  // Collective over MPI_COMM_WORLD. `base_threads` is how many threads the base has started.
  static void start(int base_threads);

 private:
  static void meet_others(Runtime& runtime);
  static void finish(Runtime& runtime);

  static inline MPI_Comm world_ = MPI_COMM_NULL;  // a private duplicate
};

}  // namespace mpix::core
