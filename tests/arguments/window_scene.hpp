// Good and bad arguments for the calls on windows.
#pragma once

#include <mpi.h>

#include <array>
#include <optional>

#include "tests/arguments/calls.hpp"

struct Mistake;

// Those that the general rules do not find.
void add_window_mistakes(const Call& call, std::vector<Mistake>& all);

// A window of one rank, of the flavor and in the epoch that the call needs.
class WindowScene {
 public:
  WindowScene(const Call& call, MPI_Comm comm);
  ~WindowScene();
  WindowScene(const WindowScene&) = delete;
  WindowScene& operator=(const WindowScene&) = delete;

  // Nothing for a parameter that has no special meaning for windows.
  std::optional<Word> good_argument(const Parameter& parameter);
  // The handle of a window that has been freed.
  Word stale_argument(const Parameter& parameter);

 private:
  MPI_Comm comm_;
  MPI_Win window_ = MPI_WIN_NULL;
  MPI_Win stale_ = MPI_WIN_NULL;
  std::array<int, 4> memory_{};
};
