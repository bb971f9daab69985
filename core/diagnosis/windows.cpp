// The wording of the lines on windows.
#include "core/diagnosis/windows.hpp"

#include <algorithm>

#include "core/window/window.hpp"

namespace mpix::core {
namespace {

using rma::Grant;

std::string name_of(const Window& window) {
  if (!window.name.empty()) return fmt::format("window \"{}\"", window.name);
  return "the window on " + describe(window.communicator());
}

std::string describe_holder(Window& window, int rank) {
  const rma::Exposure* target = window.table().direct(rank);
  const auto holder =
      target != nullptr ? target->control->holder.load() : window.origin().holder(rank);
  if (!holder) return ", and that rank has not answered";
  return fmt::format(", which rank {} {} ({})", holder->rank,
                     target != nullptr ? "took last" : "held when it was asked for",
                     holder->exclusive != 0 ? "exclusive" : "shared");
}

}  // namespace

std::string describe(const WindowWait& wait) {
  using enum WindowWait::Reason;
  const Endpoint::Guard guard(wait.window.communicator().endpoint().lock());
  const std::string window = name_of(wait.window);
  switch (wait.reason) {
    case lock:
      return fmt::format("the lock of rank {} in {}{}", wait.rank, window,
                         describe_holder(wait.window, wait.rank));
    case answer: return fmt::format("rank {} to complete operations in {}", wait.rank, window);
    case room: return fmt::format("rank {} to take earlier operations in {}", wait.rank, window);
    case post: return fmt::format("MPI_Win_post of rank {} in {}", wait.rank, window);
    case complete: return fmt::format("MPI_Win_complete of rank {} in {}", wait.rank, window);
    default:
      return fmt::format("the other ranks to {} {}", wait.reason == fence ? "fence" : "free",
                         window);
  }
}

void list_epochs(Endpoint& endpoint, const std::string& prefix, Lines& lines) {
  constexpr std::array kinds{std::pair{Grant::exclusive, "an exclusive lock"},
                             std::pair{Grant::shared, "a shared lock"},
                             std::pair{Grant::started, "an epoch of MPI_Win_start"}};
  for (Window* window : Window::all_of(endpoint)) {
    for (const auto& kind : kinds) {
      std::vector<int> ranks = window->epochs().targets();
      std::erase_if(ranks, [&](int rank) { return window->epochs().grant_of(rank) != kind.first; });
      std::ranges::sort(ranks);
      if (ranks.empty()) continue;
      lines.push_back(fmt::format("{}{} on {} in {}, as its rank {}", prefix, kind.second,
                                  describe_ranks(ranks), name_of(*window),
                                  window->communicator().rank()));
    }
  }
}

}  // namespace mpix::core
