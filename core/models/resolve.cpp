// Resolves the handles that depend on the thread.
#include "core/models/resolve.hpp"

#include "core/models/static_model.hpp"
#include "core/models/thread_communicator.hpp"

namespace mpix::core {

namespace {

Communicator* resolve_base_handle(MPI_Comm handle, Use use) {
  if (handle != MPI_COMM_WORLD && handle != MPI_COMM_SELF) return nullptr;
  if (handle == MPI_COMM_SELF) return binding.self;
  if (binding.world == nullptr && use == Use::communicate) {
    throw RoutedError({MPI_ERR_COMM,
                       "only the ur-endpoint is a member of MPI_COMM_WORLD: use MPIX_COMM_TWORLD, "
                       "or detach this thread first"},
                      handle, ErrorHandler::of_base(handle));
  }
  return binding.world;
}

}  // namespace

Communicator* resolve_slowly(MPI_Comm handle, Use use) {
  if (!abi::Comm::is_ours(handle)) return resolve_base_handle(handle, use);
  if (handle == tworld_handle || handle == process_handle) {
    if (binding.process != nullptr)
      return handle == tworld_handle ? binding.tworld : binding.process;
    return &resolve_unattached(handle, use);
  }
  if (Communicator* found = resolve_thread_communicator(handle, use)) return found;
  fail(MPI_ERR_COMM, "the communicator {:#x} has been freed, or never existed",
       abi::number_of(handle));
}

}  // namespace mpix::core
