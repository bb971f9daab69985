// Makes and frees windows. Both are collective, and throw on every rank if any has a local error.
#pragma once

#include "core/window/window.hpp"

namespace mpix::core {

struct WindowArguments {
  static constexpr std::size_t most_alignment = 4096;

  rma::Flavor flavor{};
  rma::Shape shape{};
  void* base = nullptr;        // of the user's own memory
  std::size_t alignment = 1;   // a power of two
  bool may_leave_gaps = true;  // between the memory of one rank and that of the next
};

// The parent is an intracommunicator.
Window& create_window(Communicator& parent, const WindowArguments& arguments,
                      const LocalError& local_error);
// A window whose freeing fails can still be used.
void free_window(Window& window, LocalError local_error);

}  // namespace mpix::core
