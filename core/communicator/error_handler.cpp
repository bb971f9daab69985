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

struct PlainCall {
  void operator()(void* handle, int& code) const {
    proxy != nullptr ? proxy(kind, handle, &code, function) : function(handle, &code);
  }

  ErrorHandler::Kind kind;
  ErrorHandler::PlainFunction* function;
  ErrorHandler::Proxy* proxy = nullptr;
};

struct UserHandler {
  ErrorHandler::Kind kind{};
  ErrorHandler::Function function;
  std::size_t references = 0;  // beyond those that the base knows of
};

struct Functions {
  std::mutex mutex;
  std::unordered_map<MPI_Errhandler, UserHandler> by_handle;
};

Functions& functions() {
  static auto* const instance = new Functions;
  return *instance;
}

bool is_fatal(MPI_Errhandler handle) {
#if MPI_VERSION >= 4
  if (handle == MPI_ERRORS_ABORT) return true;
#endif
  return handle == MPI_ERRORS_ARE_FATAL;
}

bool predefined(MPI_Errhandler handle) { return handle == MPI_ERRORS_RETURN || is_fatal(handle); }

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

void ErrorHandler::note(MPI_Errhandler handle, Kind kind, PlainFunction* function) {
  note(handle, kind, PlainCall{kind, function});
}

void ErrorHandler::note(MPI_Errhandler handle, Kind kind, Function function) {
  const std::lock_guard lock(functions().mutex);
  functions().by_handle[handle] = {kind, std::move(function)};
}

void ErrorHandler::note_proxy(MPI_Errhandler handle, Proxy* proxy) {
  const std::lock_guard lock(functions().mutex);
  const auto found = functions().by_handle.find(handle);
  if (found == functions().by_handle.end()) return;
  if (auto* plain = found->second.function.target<PlainCall>()) plain->proxy = proxy;
}

bool ErrorHandler::drop_reference(MPI_Errhandler handle) {
  const std::lock_guard lock(functions().mutex);
  const auto found = functions().by_handle.find(handle);
  if (found == functions().by_handle.end() || found->second.references == 0) return false;
  --found->second.references;
  return true;
}

ErrorHandler::Pointer ErrorHandler::from(MPI_Errhandler handle, Kind kind) {
  if (!predefined(handle)) {
    constexpr std::array names{"communicators", "files", "windows"};
    const std::lock_guard lock(functions().mutex);
    const auto found = functions().by_handle.find(handle);
    if (found == functions().by_handle.end() || found->second.kind != kind) {
      fail(MPI_ERR_ARG, "{:#x} is not an error handler for {}", abi::number_of(handle),
           names[static_cast<std::size_t>(kind)]);
    }
    ++found->second.references;
  }
  return std::make_shared<ErrorHandler>(handle);
}

ErrorHandler::Pointer ErrorHandler::of_base(MPI_Comm communicator) {
  MPI_Errhandler handle = MPI_ERRHANDLER_NULL;
  check_code(MPIX_BASE(Comm_get_errhandler)(communicator, &handle));
  return std::make_shared<ErrorHandler>(handle);
}

ErrorHandler::ErrorHandler(MPI_Errhandler handle) : handle_(handle) {
  const std::lock_guard lock(functions().mutex);
  const auto found = functions().by_handle.find(handle);
  if (found != functions().by_handle.end()) function_ = found->second.function;
}

ErrorHandler::~ErrorHandler() {
  if (!predefined(handle_) && !drop_reference(handle_) && Runtime::running())
    MPIX_BASE(Errhandler_free)(&handle_);
}

MPI_Errhandler ErrorHandler::hand_out() const {
  const std::lock_guard lock(functions().mutex);
  if (!predefined(handle_)) ++functions().by_handle[handle_].references;
  return handle_;
}

bool ErrorHandler::fatal() const { return is_fatal(handle_); }

int ErrorHandler::call(ErrorSource source, int code) const {
  if (function_) function_(source.address(), code);
  if (!fatal()) return code;
  std::array<char, MPI_MAX_ERROR_STRING> base_string{};
  const auto ours = string_of_code(code);
  int length = 0;
  // Through our own entry point, which knows the codes that a rank of mpix-run has added.
  if (!ours) PMPI_Error_string(code, base_string.data(), &length);
  warn(fmt::format("fatal error: {}", ours.value_or(base_string.data())));
  abort_job(std::max(1, Error(code).error_class()));
}

}  // namespace mpix::core
