// Group handles, which may be ours or the base's, as arguments.
#pragma once

#include "core/runtime.hpp"
#include "mpix/entry/communicators/arguments.hpp"

namespace mpix::entry {

inline bool is_our_group(MPI_Group handle) { return abi::Group::is_ours(handle); }

inline core::Group& our_group(MPI_Group handle) {
  core::Group* group = core::group_handles.find(handle);
  if (group == nullptr) {
    core::fail(MPI_ERR_GROUP, "the group {:#x} has been freed, or never existed",
               abi::number_of(handle));
  }
  return *group;
}

// The body of MPI_Comm_group.
void local_group(Communicator& communicator, MPI_Group* result);

inline bool is_process(core::Identity identity) {
  return identity == core::identity_of(core::runtime().place().process);
}

// Whether the calling thread stands for the base's own rank.
inline bool caller_is_process() {
  const Communicator* self = core::resolve(MPI_COMM_SELF, Use::local);
  return self == nullptr || is_process(self->identity());
}

// A group in the form that the base takes. In place of one that cannot have it stands the empty
// one.
class BaseGroup {
 public:
  explicit BaseGroup(MPI_Group given) : handle_(is_our_group(given) ? MPI_GROUP_EMPTY : given) {
    if (!is_our_group(given)) return;
    local_error = core::local_error_of([&] {
      const auto made = our_group(given).to_base();
      if (!made) {
        core::fail(MPI_ERR_GROUP, "the group has a member that is not a rank of MPI_COMM_WORLD");
      }
      handle_ = *made;
      owned_ = true;
    });
  }
  ~BaseGroup() {
    if (owned_) MPIX_BASE(Group_free)(&handle_);
  }
  BaseGroup(const BaseGroup&) = delete;
  BaseGroup& operator=(const BaseGroup&) = delete;

  MPI_Group handle() const { return handle_; }

  core::LocalError local_error;

 private:
  MPI_Group handle_;
  bool owned_ = false;
};

}  // namespace mpix::entry
