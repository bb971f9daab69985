// Error handlers, the way from an exception to one, and MPI_Abort.
#include "core/runtime.hpp"
#include "mpix/entry/on_communicator.hpp"

namespace mpix::entry {
namespace {

using core::ErrorHandler;

// MPI 4.0 raises these on MPI_COMM_SELF and earlier versions on MPI_COMM_WORLD. Like the base,
// take whichever of the two the program has given a handler.
core::RoutedError route_without_communicator(const core::Error& error) {
  const auto route = [&](MPI_Comm handle, Communicator* bound) {
    return core::RoutedError(
        error, handle, bound != nullptr ? bound->error_handler() : ErrorHandler::of_base(handle));
  };
  const auto on_world = route(MPI_COMM_WORLD, core::binding.world);
  return on_world.handler->fatal() ? route(MPI_COMM_SELF, core::binding.self) : on_world;
}

core::RoutedError route_current_error(const char* call, Communicator* communicator) {
  try {
    throw;
  } catch (const core::RoutedError& error) {
    return error;
  } catch (...) {
    const core::Error error = core::current_error();
    if (communicator != nullptr)
      return {error, communicator->error_source(), communicator->error_handler()};
    if (core::Runtime::running()) return route_without_communicator(error);
    warn(fmt::format("fatal error: {}: {}", call, error.what()));
    std::exit(EXIT_FAILURE);
  }
}

template <ErrorHandler::Kind kind>
constexpr auto create_errhandler = [](Forward base, auto* function, MPI_Errhandler* handle) {
  const int code = base();
  if (code == MPI_SUCCESS)
    ErrorHandler::note(*handle, kind, reinterpret_cast<ErrorHandler::PlainFunction*>(function));
  return code;
};

int free_errhandler(Forward base, MPI_Errhandler* handle) {
  if (!ErrorHandler::drop_reference(required(handle, "errhandler"))) return base();
  *handle = MPI_ERRHANDLER_NULL;
  return MPI_SUCCESS;
}

void set_errhandler(Communicator& communicator, MPI_Errhandler handle) {
  communicator.set_error_handler(ErrorHandler::from(handle));
}

void get_errhandler(Communicator& communicator, MPI_Errhandler* handle) {
  MPI_Errhandler& result = required(handle, "errhandler");
  result = communicator.error_handler()->hand_out();
}

void call_errhandler(Communicator& communicator, int code) {
  communicator.error_handler()->call(communicator.handle(), code);
}

// Endpoints cannot end apart from their processes, so it is the whole job that ends.
int abort(Forward base, MPI_Comm handle, int status) {
  if (!abi::Comm::is_ours(handle) && core::binding.self == nullptr) return base();
  core::abort_job(status);
}

}  // namespace

int report_exception(const char* call, core::ErrorSource source,
                     const ErrorHandler& handler) noexcept {
  return handler.call(source, core::current_error().code_for(call));
}

int report_exception(const char* call, Communicator* communicator) noexcept {
  const core::RoutedError error = route_current_error(call, communicator);
  return error.handler->call(error.source, error.code_for(call));
}

MPIX_ENTRY(Comm_create_errhandler, 2, Custom<create_errhandler<ErrorHandler::Kind::communicator>>)
MPIX_ENTRY(Errhandler_create, 2, Custom<create_errhandler<ErrorHandler::Kind::communicator>>)
MPIX_ENTRY(File_create_errhandler, 2, Custom<create_errhandler<ErrorHandler::Kind::file>>)
MPIX_ENTRY(Win_create_errhandler, 2, Custom<create_errhandler<ErrorHandler::Kind::window>>)
MPIX_ENTRY(Errhandler_free, 1, Custom<free_errhandler>)
MPIX_ENTRY(Comm_set_errhandler, 2, OnCommunicator<set_errhandler, Use::local>)
MPIX_ENTRY(Errhandler_set, 2, OnCommunicator<set_errhandler, Use::local>)
MPIX_ENTRY(Comm_get_errhandler, 2, OnCommunicator<get_errhandler, Use::local>)
MPIX_ENTRY(Errhandler_get, 2, OnCommunicator<get_errhandler, Use::local>)
MPIX_ENTRY(Comm_call_errhandler, 2, OnCommunicator<call_errhandler, Use::local>)
MPIX_ENTRY(Abort, 2, Custom<abort>)

}  // namespace mpix::entry
