// The route for calls that take a window.
#pragma once

#include "core/window/window.hpp"
#include "mpix/entry/on_communicator.hpp"

namespace mpix::entry {

using core::Window;

// Null for a handle of the base's. Throws MPI_ERR_WIN for a stale one of ours.
inline Window* resolve_window(MPI_Win handle) {
  Window* window = core::window_handles.find(handle);
  if (window == nullptr && abi::Win::is_ours(handle)) [[unlikely]]
    core::fail(MPI_ERR_WIN, "the window {:#x} has been freed, or never existed",
               abi::number_of(handle));
  return window;
}

// For `void body(parameters...)`, with `Window&` in the place of the handle; see OnCommunicator.
// The window's own communicator holds its error handler.
template <auto body>
struct OnWindow {
  template <class Base, class... Arguments>
  [[gnu::always_inline]] static int route(Call call, const Base& base, Arguments... arguments) {
    using Body = WithObject<body, Window>;
    Window* window = nullptr;
    try {
      window = resolve_window(Body::handle_in(arguments...));
      if (window != nullptr) {
        Body::invoke(*window, arguments...);
        return MPI_SUCCESS;
      }
    } catch (...) {
      return report_exception(call.name, window != nullptr ? &window->communicator() : nullptr);
    }
    return base(arguments...);
  }
};

// False for MPI_PROC_NULL. Throws MPI_ERR_RANK for any other that is not in the window.
inline bool is_target(const Window& window, int rank) {
  if (static_cast<unsigned>(rank) < static_cast<unsigned>(window.communicator().peer_count()))
      [[likely]]
    return true;
  if (rank != MPI_PROC_NULL)
    core::fail(MPI_ERR_RANK, "there is no rank {} in a window of {}", rank,
               window.communicator().size());
  return false;
}

}  // namespace mpix::entry
