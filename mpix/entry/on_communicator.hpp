// The route for calls that take a communicator.
#pragma once

#include "core/models/resolve.hpp"
#include "mpix/entry/entry.hpp"
#include "mpix/entry/with_object.hpp"

namespace mpix::entry {

using core::Communicator;
using core::Use;

// For `void body(parameters...)`, which throws its errors. Its parameters are those of the call,
// converted implicitly, with `Communicator&` in the place of the handle that decides the route.
template <auto body, Use use = Use::communicate>
struct OnCommunicator {
  template <class Base, class... Arguments>
  [[gnu::always_inline]] static int route(Call call, const Base& base, Arguments... arguments) {
    Communicator* communicator = nullptr;
    try {
      using Body = WithObject<body, Communicator>;
      communicator = core::resolve(Body::handle_in(arguments...), use);
      if (communicator != nullptr) {
        Body::invoke(*communicator, arguments...);
        return MPI_SUCCESS;
      }
    } catch (...) {
      return report_exception(call.name, communicator);
    }
    return base(arguments...);
  }
};

// For a Custom body that resolves a handle itself: runs `action`, and sends its error to that
// communicator's handler.
template <class Action>
int guarded(const Call& call, Communicator* communicator, Action action) {
  try {
    action();
    return MPI_SUCCESS;
  } catch (...) {
    return report_exception(call.name, communicator);
  }
}

}  // namespace mpix::entry
