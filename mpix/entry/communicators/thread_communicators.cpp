// The thread-communicator calls. A base that has its own is hidden, profiling names included.
#include <mpix/endpoints.h>

#include "core/models/thread_communicator.hpp"
#include "mpix/entry/communicators/arguments.hpp"
#include "mpix/entry/parent.hpp"

namespace mpix::entry {
namespace {

void initialize(MPI_Comm handle, int threads, MPI_Comm* result) {
  const ParentCommunicator parent(handle);
  parent.guard([&] {
    if (parent.remote_size > 0) core::fail(MPI_ERR_COMM, "the parent is an intercommunicator");
    core::CreationArguments arguments{threads, false, {}};
    if (threads < 1) {
      arguments.local_error.emplace(
          MPI_ERR_ARG, fmt::format("num_threads is {}, but must be at least 1", threads));
    } else if (result == nullptr) {
      arguments.local_error.emplace(MPI_ERR_ARG, "threadcomm is a null pointer");
    }
    *result = core::create_thread_communicator(parent, arguments, parent.error_handler());
  });
}

void free(MPI_Comm* handle) {
  core::free_thread_communicator(required(handle, "threadcomm"));
  *handle = MPI_COMM_NULL;
}

void test(MPI_Comm handle, int* flag) {
  const Communicator* ours = core::resolve(handle, Use::size);
  if (ours == nullptr) require_base_communicator(handle, "the communicator");
  required(flag, "flag") = ours != nullptr && ours->of_threads ? 1 : 0;
}

}  // namespace

#define MPIX_THREAD_ENTRY(name, arity, body)                                          \
  extern "C" MPIX_EXPORT int P##name(MPIX_LIST_##arity(MPIX_PARAMETER, ::name)) {     \
    return extension(#name, [&] { body(MPIX_LIST_##arity(MPIX_ARGUMENT, ::name)); }); \
  }                                                                                   \
  extern "C" MPIX_EXPORT int name(MPIX_LIST_##arity(MPIX_PARAMETER, ::name))          \
      __attribute__((weak, alias("P" #name)));

MPIX_THREAD_ENTRY(MPIX_Threadcomm_init, 3, initialize)
MPIX_THREAD_ENTRY(MPIX_Threadcomm_start, 1, core::start_thread_communicator)
MPIX_THREAD_ENTRY(MPIX_Threadcomm_finish, 1, core::finish_thread_communicator)
MPIX_THREAD_ENTRY(MPIX_Threadcomm_free, 1, free)
MPIX_THREAD_ENTRY(MPIX_Comm_test_threadcomm, 2, test)

}  // namespace mpix::entry
