// Notes what a thread waits for in a window, so that a stall report can say it.
#pragma once

#include <cstdint>
#include <utility>

namespace mpix::core {

class Window;

struct WindowWait {
  enum class Reason : std::uint8_t { lock, answer, room, fence, free, post, complete };

  WindowWait(Window& window, Reason reason, int rank = -1)
      : window(window), reason(reason), rank(rank), outer(std::exchange(current, this)) {}
  ~WindowWait() { current = outer; }
  WindowWait(const WindowWait&) = delete;
  WindowWait& operator=(const WindowWait&) = delete;

  [[gnu::visibility("hidden")]] static inline constinit thread_local const WindowWait* current =
      nullptr;

  Window& window;
  Reason reason;
  int rank;
  const WindowWait* outer;
};

}  // namespace mpix::core
