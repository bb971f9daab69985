// Stands in front of the shared libraries, for the whole process: an exit ends one rank, and a new
// thread belongs to its parent's rank.
#include "mpix/tools/launcher/stand_ins.hpp"

#include <mpi.h>
#include <pthread.h>
#include <threads.h>

#include <cerrno>
#include <cstdlib>
#include <memory>

#include "mpix/tools/launcher/ranks.hpp"

namespace mpix::launcher {
namespace {

bool is_in_mpi(const void* address) {
  Dl_info caller{}, base{}, layer{};
  dladdr(address, &caller);
  dladdr(dlsym(RTLD_NEXT, "PMPI_Wtick"), &base);
  dladdr(dlsym(RTLD_DEFAULT, "MPIX_Launch_join"), &layer);
  return caller.dli_fbase == base.dli_fbase || caller.dli_fbase == layer.dli_fbase;
}

// Calls `create(routine, argument)` with a routine that first joins the caller's rank.
template <class Result, class Create>
int create_in_own_rank(Result (*routine)(void*), void* argument, int no_memory, Create create) {
  struct Start {
    Result (*routine)(void*);
    void* argument;
    RankThread thread{};
  };
  auto* start = new (std::nothrow) Start{routine, argument};
  if (start == nullptr) return no_memory;
  const auto begin = [](void* stored) {
    const std::unique_ptr<Start> own(static_cast<Start*>(stored));
    own->thread.enter();
    return own->routine(own->argument);
  };
  const int error = create(+begin, start);
  if (error != 0) delete start;
  return error;
}

}  // namespace
}  // namespace mpix::launcher

using namespace mpix::launcher;

extern "C" {

void exit(int status) noexcept {
  // MPI_Abort ends in an exit of the base's.
  if (is_in_mpi(__builtin_return_address(0))) end_process(status);
  exit_own_rank(status);
  ORIGINAL(exit)(status);
  __builtin_unreachable();
}

int PMPI_Abort(MPI_Comm communicator, int status) {
  announce_abort(status);
  return ORIGINAL(PMPI_Abort)(communicator, status);
}

int MPI_Abort(MPI_Comm communicator, int status) { return PMPI_Abort(communicator, status); }

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*routine)(void*),
                   void* argument) noexcept {
  return create_in_own_rank(routine, argument, EAGAIN, [&](auto begin, void* start) {
    return ORIGINAL(pthread_create)(thread, attributes, begin, start);
  });
}

int thrd_create(thrd_t* thread, thrd_start_t routine, void* argument) {
  return create_in_own_rank(routine, argument, thrd_nomem, [&](auto begin, void* start) {
    return ORIGINAL(thrd_create)(thread, begin, start);
  });
}

}  // extern "C"
