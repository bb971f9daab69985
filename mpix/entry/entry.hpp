// Defines an entry point: PMPI_X with the base's own signature, and MPI_X as its weak alias.
//
//   MPIX_ENTRY(Send, 6, OnCommunicator<send>)
//
// takes the name, the number of parameters, and a route. A route decides between the base and
// our body, and turns exceptions into error codes. Custom is here; OnCommunicator is in
// on_communicator.hpp. A call that the base lacks gets no entry point.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <tuple>
#include <type_traits>

#include "core/error.hpp"
#include "mpix/entry/base_calls.h"
#include "net/base.hpp"

namespace mpix::core {
class Communicator;
class ErrorHandler;
class ErrorSource;
}  // namespace mpix::core

namespace mpix::entry {

struct Call {
  const char* name;
};

// In a catch block: passes the exception to the communicator's error handler, or to the one
// for calls without a communicator, and returns the code.
[[gnu::cold]] int report_exception(const char* call, core::Communicator* communicator) noexcept;
// The same for a call on a window or file, whose handler takes every error.
[[gnu::cold]] int report_exception(const char* call, core::ErrorSource source,
                                   const core::ErrorHandler& handler) noexcept;

// What the base last raised on this thread through mpix-run's handler.
[[gnu::visibility("hidden")]] inline constinit thread_local int raised_by_base = MPI_SUCCESS;

// A function of the base's. Once it has called a handler, MPICH 5 returns MPI_SUCCESS.
template <auto& function>
struct BaseFunction {
  // For a thread that is no rank of mpix-run's.
  template <class... Arguments>
  static int plainly(Arguments... arguments) {
    return function(arguments...);
  }

  template <class... Arguments>
  int operator()(Arguments... arguments) const {
    raised_by_base = MPI_SUCCESS;
    const int code = function(arguments...);
    return code != MPI_SUCCESS ? code : raised_by_base;
  }
};

// Hands the call, with its own arguments, to the base.
class Forward {
 public:
  template <class Function>
  Forward(const Call& call, const Function& function)
      : call_(call),
        function_(&function),
        invoke_([](const void* stored) { return (*static_cast<const Function*>(stored))(); }) {}

  int operator()() const { return invoke_(function_); }
  const Call& call() const { return call_; }

 private:
  Call call_;
  const void* function_;
  int (*invoke_)(const void*);
};

// The route for `int body(Forward base, parameters...)`, which decides for itself.
template <auto body>
struct Custom {
  template <class Base, class... Arguments>
  [[gnu::always_inline]] static int route(Call call, const Base& base, Arguments... arguments) {
    try {
      const auto forward = [&] { return base(arguments...); };
      return body(Forward(call, forward), arguments...);
    } catch (...) {
      return report_exception(call.name, nullptr);
    }
  }
};

// Keeps a route in a function of its own, so that the way round it saves no registers.
template <class Route>
struct OutOfLine {
  template <class Base, class... Arguments>
  [[gnu::always_inline]] static int route(Call call, Base base, Arguments... arguments) {
    const int code = apart<Base, Arguments...>(arguments..., call, base);
    // Not a tail call: a stall report finds the call's name by this frame.
    asm volatile("");
    return code;
  }

 private:
  template <class Base, class... Arguments>
  [[gnu::noinline]] static int apart(Arguments... arguments, Call call, Base base) {
    return Route::route(call, base, arguments...);
  }
};

// Jumps straight to the base if `bool Test::is_for_base(arguments...)`.
template <class Test, class Route>
struct BaseFirst {
  template <class Base, class... Arguments>
  [[gnu::always_inline]] static int route(Call call, Base base, Arguments... arguments) {
    if (Test::is_for_base(arguments...)) return Base::plainly(arguments...);
    return OutOfLine<Route>::route(call, base, arguments...);
  }
};

// Tries `bool Quick::run(arguments...)` first.
template <class Quick, class General>
struct Shortcut {
  template <class Base, class... Arguments>
  [[gnu::always_inline]] static int route(Call call, Base base, Arguments... arguments) {
    if (Quick::run(arguments...)) [[likely]]
      return MPI_SUCCESS;
    return OutOfLine<General>::route(call, base, arguments...);
  }
};

// Throws MPI_ERR_ARG for a null pointer.
template <class Value>
Value& required(Value* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]]
    core::fail(MPI_ERR_ARG, "{} is a null pointer", name);
  return *pointer;
}

template <class Function>
struct Signature;
template <class Result, class... Parameters>
struct Signature<Result(Parameters...)> {
  using Tuple = std::tuple<Parameters...>;
};
template <class Function, std::size_t index>
using Parameter = std::tuple_element_t<index, typename Signature<Function>::Tuple>;

}  // namespace mpix::entry

#define MPIX_EXPORT __attribute__((visibility("default")))

#define MPIX_LIST_0(item, f)
#define MPIX_LIST_1(item, f) item(f, 0)
#define MPIX_LIST_2(item, f) MPIX_LIST_1(item, f), item(f, 1)
#define MPIX_LIST_3(item, f) MPIX_LIST_2(item, f), item(f, 2)
#define MPIX_LIST_4(item, f) MPIX_LIST_3(item, f), item(f, 3)
#define MPIX_LIST_5(item, f) MPIX_LIST_4(item, f), item(f, 4)
#define MPIX_LIST_6(item, f) MPIX_LIST_5(item, f), item(f, 5)
#define MPIX_LIST_7(item, f) MPIX_LIST_6(item, f), item(f, 6)
#define MPIX_LIST_8(item, f) MPIX_LIST_7(item, f), item(f, 7)
#define MPIX_LIST_9(item, f) MPIX_LIST_8(item, f), item(f, 8)
#define MPIX_LIST_10(item, f) MPIX_LIST_9(item, f), item(f, 9)
#define MPIX_LIST_11(item, f) MPIX_LIST_10(item, f), item(f, 10)
#define MPIX_LIST_12(item, f) MPIX_LIST_11(item, f), item(f, 11)
#define MPIX_LIST_13(item, f) MPIX_LIST_12(item, f), item(f, 12)
#define MPIX_PARAMETER(f, index) ::mpix::entry::Parameter<decltype(f), index> argument##index
#define MPIX_ARGUMENT(f, index) argument##index
#define MPIX_AFTER_COMMA(...) __VA_OPT__(, ) __VA_ARGS__

#define MPIX_PRESENT_ENTRY(name, arity, ...)                                         \
  extern "C" MPIX_EXPORT int P##name(MPIX_LIST_##arity(MPIX_PARAMETER, ::P##name)) { \
    return __VA_ARGS__::route(                                                       \
        {#name}, ::mpix::entry::BaseFunction<MPIX_BASE_SYMBOL(P##name)> {            \
        } MPIX_AFTER_COMMA(MPIX_LIST_##arity(MPIX_ARGUMENT, ::P##name)));            \
  }                                                                                  \
  extern "C" MPIX_EXPORT int name(MPIX_LIST_##arity(MPIX_PARAMETER, ::P##name))      \
      __attribute__((weak, alias("P" #name)));

// The route is still named, so that its body does not count as unused.
#define MPIX_ABSENT_ENTRY(name, arity, ...) static_assert(std::is_empty_v<__VA_ARGS__>);

// The generated macro for a call that the base has is a comma, which moves the arguments along.
#define MPIX_THIRD(first, second, third, ...) third
#define MPIX_CHOOSE(...) MPIX_THIRD(__VA_ARGS__)

// For a full name, such as MPIX_Comm_agree.
#define MPIX_ENTRY_NAMED(name, ...) \
  MPIX_CHOOSE(MPIX_BASE_HAS_##name, MPIX_PRESENT_ENTRY, MPIX_ABSENT_ENTRY, )(name, __VA_ARGS__)

#define MPIX_ENTRY(name, arity, ...) MPIX_ENTRY_NAMED(MPI_##name, arity, __VA_ARGS__)

// The int form and the large-count form, on one body.
#define MPIX_ENTRY_WITH_LARGE(name, arity, ...) \
  MPIX_ENTRY(name, arity, __VA_ARGS__)          \
  MPIX_ENTRY(name##_c, arity, __VA_ARGS__)
