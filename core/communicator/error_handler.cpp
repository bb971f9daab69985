// Keeps and calls error handlers.
#include "core/communicator/error_handler.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "core/runtime.hpp"
#include "net/base.hpp"

namespace mpix::core {
namespace {

struct PlainFunction {
  void operator()(void* handle, int code) const {
    constexpr int kind_communicator = 0;
    auto* communicator = static_cast<MPI_Comm*>(handle);
    proxy != nullptr ? proxy(kind_communicator, communicator, &code, function)
                     : function(communicator, &code);
  }

  MPI_Comm_errhandler_function* function;
  ErrorHandler::Proxy* proxy = nullptr;
};

struct Functions {
  std::mutex mutex;
  std::unordered_map<MPI_Errhandler, ErrorHandler::Function> by_handle;
};

Functions& functions() {
  static auto* const instance = new Functions;
  return *instance;
}

bool predefined(MPI_Errhandler handle) {
  return handle == MPI_ERRORS_RETURN || handle == MPI_ERRORS_ARE_FATAL ||
         handle == MPI_ERRORS_ABORT;
}

// The base counts references only for handlers that pass through one of its communicators.
MPI_Errhandler add_reference(MPI_Errhandler handle) {
  if (predefined(handle)) return handle;
  const MPI_Comm carrier = runtime().private_self();
  const std::lock_guard lock(functions().mutex);
  if (!functions().by_handle.contains(handle) ||
      MPIX_BASE(Comm_set_errhandler)(carrier, handle) != MPI_SUCCESS) {
    fail(MPI_ERR_ARG, "{:#x} is not an error handler for communicators", abi::number_of(handle));
  }
  MPIX_BASE(Comm_get_errhandler)(carrier, &handle);
  MPIX_BASE(Comm_set_errhandler)(carrier, MPI_ERRORS_RETURN);
  return handle;
}

// The launcher kills the job on an abort, without reading what is left in our pipes.
void let_launcher_read(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !S_ISFIFO(status.st_mode)) return;
  int unread = 0;
  for (int i = 0; i < 500 && ioctl(descriptor, FIONREAD, &unread) == 0 && unread > 0; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace

void abort_job(int status) {
  if (before_abort != nullptr) before_abort();
  std::fflush(stdout);
  let_launcher_read(STDOUT_FILENO);
  let_launcher_read(STDERR_FILENO);
  MPIX_BASE(Abort)(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

void ErrorHandler::note(MPI_Errhandler handle, MPI_Comm_errhandler_function* function) {
  note(handle, PlainFunction{function});
}

void ErrorHandler::note(MPI_Errhandler handle, Function function) {
  const std::lock_guard lock(functions().mutex);
  functions().by_handle[handle] = std::move(function);
}

void ErrorHandler::note_proxy(MPI_Errhandler handle, Proxy* proxy) {
  const std::lock_guard lock(functions().mutex);
  const auto found = functions().by_handle.find(handle);
  if (found == functions().by_handle.end()) return;
  if (auto* plain = found->second.target<PlainFunction>()) plain->proxy = proxy;
}

ErrorHandler::Pointer ErrorHandler::from(MPI_Errhandler handle) {
  return std::make_shared<ErrorHandler>(add_reference(handle));
}

ErrorHandler::Pointer ErrorHandler::of_base(MPI_Comm communicator) {
  MPI_Errhandler handle = MPI_ERRHANDLER_NULL;
  check_code(MPIX_BASE(Comm_get_errhandler)(communicator, &handle));
  return std::make_shared<ErrorHandler>(handle);
}

ErrorHandler::ErrorHandler(MPI_Errhandler handle) : handle_(handle) {
  const std::lock_guard lock(functions().mutex);
  const auto found = functions().by_handle.find(handle);
  if (found != functions().by_handle.end()) function_ = found->second;
}

ErrorHandler::~ErrorHandler() {
  if (!predefined(handle_) && Runtime::running()) MPIX_BASE(Errhandler_free)(&handle_);
}

MPI_Errhandler ErrorHandler::hand_out() const { return add_reference(handle_); }

bool ErrorHandler::fatal() const {
  return handle_ == MPI_ERRORS_ARE_FATAL || handle_ == MPI_ERRORS_ABORT;
}

void ErrorHandler::call(ErrorSource source, int code) const {
  if (function_) function_(source.address(), code);
  if (!fatal()) return;
  std::array<char, MPI_MAX_ERROR_STRING> base_string{};
  const auto ours = string_of_code(code);
  int length = 0;
  // Through our own entry point, which knows the codes that a rank of mpix-run has added.
  if (!ours) PMPI_Error_string(code, base_string.data(), &length);
  warn(fmt::format("fatal error: {}", ours.value_or(base_string.data())));
  abort_job(std::max(1, Error(code).error_class()));
}

}  // namespace mpix::core
