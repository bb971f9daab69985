// The arguments that the calls on communicators and groups have in common.
#pragma once

#include <cstring>
#include <string>

#include "core/constructors/construction.hpp"
#include "mpix/entry/on_communicator.hpp"

namespace mpix::entry {

// Throws MPI_ERR_ARG for a negative count, or a null pointer to a count above 0.
template <class Value>
std::span<Value> checked_array(Value* values, int count, const char* name) {
  if (count < 0) core::fail(MPI_ERR_ARG, "the length of {} is {}", name, count);
  if (count > 0) required(values, name);
  return {values, static_cast<std::size_t>(count)};
}

inline std::string object_name(const char* name) {
  return {&required(name, "the name"), strnlen(name, MPI_MAX_OBJECT_NAME - 1)};
}

inline void give_name(const std::string& kept, char* name, int* length) {
  required(length, "resultlen") = static_cast<int>(kept.size());
  std::memcpy(&required(name, "the name"), kept.c_str(), kept.size() + 1);
}

// The communicator's assertions, changed by those in the info.
std::uint8_t assertions_with(MPI_Info info, std::uint8_t assertions = 0);

// Throws MPI_ERR_COMM for a handle that cannot be a communicator of the base's.
void require_base_communicator(MPI_Comm handle, const char* name);
void require_intra(const Communicator& communicator);
void require_inter(const Communicator& communicator);

// Begins a constructor: the result is MPI_COMM_NULL unless the call succeeds, and what `check`
// throws becomes this rank's error.
template <class Check>
core::LocalError begin_construction(MPI_Comm* result, Check check) {
  return core::local_error_of([&] {
    required(result, "the new communicator") = MPI_COMM_NULL;
    check();
  });
}

inline MPI_Comm handle_of(const Communicator* communicator) {
  return communicator != nullptr ? communicator->handle() : MPI_COMM_NULL;
}

// Raises an error of ours on a communicator of the base's.
[[noreturn]] inline void raise_on_base(MPI_Comm handle, const core::Error& error) {
  throw core::RoutedError(error, handle, core::ErrorHandler::of_base(handle));
}

// The route for a call with one body for our communicators, and one, as Custom takes it,
// for the base's.
template <auto ours, auto base_body, Use use = Use::communicate>
struct OnEither {
  template <class Base, class... Arguments>
  static int route(Call call, const Base& base, Arguments... arguments) {
    const auto on_base = [&](Arguments... same) {
      return Custom<base_body>::route(call, base, same...);
    };
    return OnCommunicator<ours, use>::route(call, on_base, arguments...);
  }
};

}  // namespace mpix::entry
