// An error handler of the base's, which the layer calls itself with handles of its own.
#pragma once

#include <mpi.h>

#include <functional>
#include <memory>

#include "core/error.hpp"

namespace mpix::core {

class ErrorHandler {
 public:
  using Pointer = std::shared_ptr<const ErrorHandler>;
  using Function = std::function<void(MPI_Comm communicator, int code)>;

  // Tells what function stands behind a handle that the base has just made.
  static void note(MPI_Errhandler handle, MPI_Comm_errhandler_function* function);
  static void note(MPI_Errhandler handle, Function function);
  // The base's C++ bindings have the function of a handler that they made called through `proxy`.
  using Proxy = void(int kind, MPI_Comm*, int* code, MPI_Comm_errhandler_function*);
  static void note_proxy(MPI_Errhandler handle, Proxy* proxy);

  // Throws MPI_ERR_ARG unless it is a handler for communicators. The user may then free it.
  static Pointer from(MPI_Errhandler handle);
  static Pointer of_base(MPI_Comm communicator);

  // Takes over one reference to the handle.
  explicit ErrorHandler(MPI_Errhandler handle);
  ~ErrorHandler();
  ErrorHandler(const ErrorHandler&) = delete;
  ErrorHandler& operator=(const ErrorHandler&) = delete;

  // A new reference, for the user to free.
  MPI_Errhandler hand_out() const;
  bool fatal() const;

  // Runs a user's function, so hold no lock.
  void call(MPI_Comm communicator, int code) const;

 private:
  MPI_Errhandler handle_;
  Function function_;
};

// An error that knows its handler, for calls that name no communicator or a wrong one.
class RoutedError : public Error {
 public:
  RoutedError(const Error& error, MPI_Comm communicator, ErrorHandler::Pointer handler)
      : Error(error), communicator(communicator), handler(std::move(handler)) {}

  MPI_Comm communicator;
  ErrorHandler::Pointer handler;
};

// Set by mpix-run, whose ranks have buffers of their own to flush.
inline void (*before_abort)() = nullptr;

// Ends the job, after making sure that what the process wrote has left it.
[[noreturn]] void abort_job(int status);

}  // namespace mpix::core
