// The route for calls that take a communicator.
#pragma once

#include <type_traits>
#include <utility>

#include "core/models/resolve.hpp"
#include "mpix/entry/entry.hpp"

namespace mpix::entry {

using core::Communicator;
using core::Use;

template <class... Parameters>
constexpr std::size_t communicator_position(void (*)(Parameters...)) {
  std::size_t position = 0;
  (void)((std::is_same_v<Parameters, Communicator&> || (++position, false)) || ...);
  return position;
}

// For `void body(parameters...)`, which throws its errors. Its parameters are those of the call,
// converted implicitly, with `Communicator&` in the place of the handle that decides the route.
template <auto body, Use use = Use::communicate>
struct OnCommunicator {
  template <class Base, class... Arguments>
  [[gnu::always_inline]] static int route(Call call, const Base& base, Arguments... arguments) {
    Communicator* communicator = nullptr;
    try {
      const std::tuple<Arguments...> all(arguments...);
      communicator = core::resolve(std::get<position>(all), use);
      if (communicator != nullptr) {
        invoke(*communicator, std::index_sequence_for<Arguments...>(), arguments...);
        return MPI_SUCCESS;
      }
    } catch (...) {
      return report_exception(call.name, communicator);
    }
    return base(arguments...);
  }

 private:
  static constexpr std::size_t position = communicator_position(body);

  template <std::size_t index, class Argument>
  [[gnu::always_inline]] static auto& choose(Communicator& communicator, Argument& argument) {
    if constexpr (index == position) {
      return communicator;
    } else {
      return argument;
    }
  }

  template <std::size_t... indexes, class... Arguments>
  [[gnu::always_inline]] static void invoke(Communicator& communicator,
                                            std::index_sequence<indexes...>,
                                            Arguments... arguments) {
    body(choose<indexes>(communicator, arguments)...);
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
