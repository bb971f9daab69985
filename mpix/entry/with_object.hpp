// Calls a body that takes an object of ours where the MPI call has that object's handle.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

namespace mpix::entry {

// The parameters of `body` are those of the call, converted implicitly, with one `Object&`.
template <auto body, class Object>
class WithObject {
 public:
  template <class... Arguments>
  [[gnu::always_inline]] static auto handle_in(Arguments... arguments) {
    return std::get<position_in(body)>(std::tuple<Arguments...>(arguments...));
  }

  template <class... Arguments>
  [[gnu::always_inline]] static void invoke(Object& object, Arguments... arguments) {
    invoke(std::index_sequence_for<Arguments...>(), object, arguments...);
  }

 private:
  template <class... Parameters>
  static constexpr std::size_t position_in(void (*)(Parameters...)) {
    std::size_t position = 0;
    (void)((std::is_same_v<Parameters, Object&> || (++position, false)) || ...);
    return position;
  }

  template <std::size_t index, class Argument>
  [[gnu::always_inline]] static auto& choose(Object& object, Argument& argument) {
    if constexpr (index == position_in(body)) {
      return object;
    } else {
      return argument;
    }
  }

  template <std::size_t... indexes, class... Arguments>
  [[gnu::always_inline]] static void invoke(std::index_sequence<indexes...>, Object& object,
                                            Arguments... arguments) {
    body(choose<indexes>(object, arguments)...);
  }
};

}  // namespace mpix::entry
