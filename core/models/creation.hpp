// Makes endpoints, collectively: every model comes here.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/communicator/communicator.hpp"

namespace mpix::core {

// The communicator whose ranks are the callers. It may be the base's or ours.
class Parent {
 public:
  // Every caller's bytes, one after another: those of the local group, then of the remote one.
  // `sizes` has the same order.
  virtual std::vector<std::byte> gather(std::span<const std::byte> own,
                                        std::span<const int> sizes) const = 0;

  int rank = 0;
  int size = 0;
  int remote_size = 0;
  Identity identity{};  // the caller's
  // The caller's home, and how many callers its process has. Their new endpoints' homes interleave.
  int home = 0;
  int local_callers = 1;

 protected:
  ~Parent() = default;
};

struct CreationArguments {
  int count = 0;
  bool same_count_promised = false;
  // What the caller found wrong with its arguments. It takes part, and the call fails everywhere.
  std::optional<Error> local_error;
};

// The caller's new endpoints. Each must be given a communicator, and retires with its last.
struct NewEndpoints {
  Membership membership(std::size_t index) const {
    return {first.context, first.rank + static_cast<int>(index), first.local, first.remote,
            first.origins};
  }

  std::vector<Endpoint*> endpoints;  // none if a side of an intercommunicator would be empty
  Membership first;
};

// If it fails for any caller it throws the same error for all, and leaves nothing behind.
NewEndpoints create_endpoints(const Parent& parent, const CreationArguments& arguments);

}  // namespace mpix::core
