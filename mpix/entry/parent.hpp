// A user's communicator as the parent of new endpoints.
#pragma once

#include "core/models/creation.hpp"
#include "mpix/entry/on_communicator.hpp"

namespace mpix::entry {

// Ends the program if the base was linked ahead of this library, whose MPI_* calls it then hides.
void check_link_order();

// It talks through this library's own entry points, so one code serves the base's communicators
// and ours.
class ParentCommunicator final : public core::Parent {
 public:
  // Throws if the handle is not one that this thread may communicate on.
  explicit ParentCommunicator(MPI_Comm handle);

  std::vector<std::byte> gather(std::span<const std::byte> own,
                                std::span<const int> sizes) const override;

  core::ErrorHandler::Pointer error_handler() const;

  // Runs `action`, and sends its error to this communicator's handler.
  template <class Action>
  void guard(Action action) const {
    try {
      action();
    } catch (...) {
      throw core::RoutedError(core::current_error(), handle_, error_handler());
    }
  }

 private:
  std::vector<std::byte> exchange(std::span<const std::byte> own, std::span<const int> sizes) const;

  MPI_Comm handle_;
  Communicator* ours_ = nullptr;
};

// The frame of an MPIX_ call that is in no base, and so has no route.
template <class Action>
int extension(const char* name, Action action) {
  check_link_order();
  return guarded({name}, nullptr, action);
}

}  // namespace mpix::entry
