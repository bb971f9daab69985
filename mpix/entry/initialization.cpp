// The start and end of MPI.
#include "core/communicator/base_attributes.hpp"
#include "core/models/lifecycle.hpp"
#include "core/models/static_model.hpp"
#include "core/progress/progress_thread.hpp"
#include "core/progress/registry.hpp"
#include "mpix/entry/communicators/arguments.hpp"
#include "mpix/entry/launched.hpp"
#include "threads/fence.hpp"
#include "threads/this_thread.hpp"

namespace mpix::entry {
namespace {

// The progress thread calls the base, so the level is the highest whatever was asked for.
int init_thread(Forward /*base*/, int* argc, char*** argv, int /*required*/, int* provided) {
  if (core::binding.launched != nullptr) return initialize_launched_rank(provided);
  // Once the base has started a thread, the kernel takes some 20 ms for this.
  threads::use_membarrier();
  const int threads_before = threads::count_threads();
  const int code = MPIX_BASE(Init_thread)(argc, argv, MPI_THREAD_MULTIPLE, provided);
  if (code == MPI_SUCCESS) core::Lifecycle::start(threads::count_threads() - threads_before);
  return code;
}

int init(Forward base, int* argc, char*** argv) {
  int provided = 0;
  return init_thread(base, argc, argv, MPI_THREAD_SINGLE, &provided);
}

void delete_attributes_of_base(MPI_Comm handle) try {
  if (auto* attributes = core::find_attributes_of_base(handle)) attributes->erase_all(handle);
} catch (...) {
  raise_on_base(handle, core::current_error());
}

// The base would run them when it has turned its locks off, and so no thread could serve the
// endpoints that they use.
void run_delete_callbacks() {
  core::become_ur_endpoint();
  delete_attributes_of_base(MPI_COMM_SELF);
  core::delete_static_self_attributes();
  delete_attributes_of_base(MPI_COMM_WORLD);
}

int finalize(Forward base) {
  if (core::binding.launched != nullptr) return finalize_launched_rank();
  if (core::Runtime::running()) run_delete_callbacks();
  if (core::progress_thread_runs()) core::check_nobody_waits();
  core::stop_progress_thread();
  return base();
}

}  // namespace

MPIX_ENTRY(Init, 2, Custom<init>)
MPIX_ENTRY(Init_thread, 4, Custom<init_thread>)
MPIX_ENTRY(Finalize, 0, Custom<finalize>)

}  // namespace mpix::entry
