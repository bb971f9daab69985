// An error handler of the base's, which the layer calls itself with handles of its own.
#pragma once

#include <mpi.h>

#include <array>
#include <functional>
#include <memory>

#include "core/error.hpp"

namespace mpix::core {

// The handle of the communicator, window or file on which an error is raised.
class ErrorSource {
 public:
  template <class Handle>
  ErrorSource(Handle handle) {
    new (storage_.data()) Handle(handle);
  }
  // As a user's handler takes it.
  void* address() { return storage_.data(); }

 private:
  alignas(void*) std::array<std::byte, sizeof(void*)> storage_{};
};

class ErrorHandler {
 public:
  using Pointer = std::shared_ptr<const ErrorHandler>;
  using Function = std::function<void(void* handle, int& code)>;

  // The numbers are those that the base's C++ bindings use.
  enum class Kind { communicator, file, window };
  // A user's function of any kind. The kinds differ only in what the first parameter points to.
  using PlainFunction = void(void* handle, int* code, ...);

  // Tells what function stands behind a handle that the base has just made.
  static void note(MPI_Errhandler handle, Kind kind, PlainFunction* function);
  static void note(MPI_Errhandler handle, Kind kind, Function function);
  // A handler that the base's C++ bindings have made must be called through their `proxy`.
  using Proxy = void(Kind kind, void* handle, int* code, PlainFunction*);
  static void note_proxy(MPI_Errhandler handle, Proxy* proxy);

  // The base counts only the references that its own objects hold and give out, so the others are
  // counted here. This drops one of those. If there is none, the caller must tell the base.
  static bool drop_reference(MPI_Errhandler handle);

  // Throws MPI_ERR_ARG unless it is a handler of that kind. The user may then free it.
  static Pointer from(MPI_Errhandler handle, Kind kind = Kind::communicator);
  static Pointer of_base(MPI_Comm communicator);

  // Takes over one reference to the handle.
  explicit ErrorHandler(MPI_Errhandler handle);
  ~ErrorHandler();
  ErrorHandler(const ErrorHandler&) = delete;
  ErrorHandler& operator=(const ErrorHandler&) = delete;

  // A new reference, for the user to free.
  MPI_Errhandler hand_out() const;
  bool fatal() const;

  // Runs a user's function, so hold no lock. Returns the code, which that function may have
  // changed.
  int call(ErrorSource source, int code) const;

 private:
  MPI_Errhandler handle_;
  Function function_;
};

// An error that knows its handler, for calls that name no communicator or a wrong one.
class RoutedError : public Error {
 public:
  RoutedError(const Error& error, ErrorSource source, ErrorHandler::Pointer handler)
      : Error(error), source(source), handler(std::move(handler)) {}

  ErrorSource source;
  ErrorHandler::Pointer handler;
};

// Set by mpix-run, whose ranks have buffers of their own to flush.
inline void (*before_abort)() = nullptr;

// Ends the job, after making sure that what the process wrote has left it.
[[noreturn]] void abort_job(int status);

}  // namespace mpix::core
