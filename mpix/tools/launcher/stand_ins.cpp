// Stands in front of the shared libraries, for the whole process: an exit ends one rank, and a new
// thread belongs to its parent's rank.
#include <dlfcn.h>
#include <err.h>
#include <error.h>
#include <mpi.h>
#include <pthread.h>
#include <threads.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <ios>
#include <memory>

#include "mpix/tools/launcher/ranks.hpp"

#define ORIGINAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

namespace mpix::launcher {
namespace {

bool is_in_mpi(const void* address) {
  Dl_info caller{}, base{}, layer{};
  dladdr(address, &caller);
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Wtick"), &base);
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

// Without stdio's locks, ranks that write to std::cout at once would wreck its buffer.
bool std::ios_base::sync_with_stdio(bool /*wanted*/) { return true; }

extern "C" {

void exit(int status) noexcept {
  // MPI_Abort ends in an exit of the base's.
  if (is_in_mpi(__builtin_return_address(0))) end_process(status);
  exit_own_rank(status);
  ORIGINAL(exit)(status);
  __builtin_unreachable();
}

int MPI_Abort(MPI_Comm communicator, int status) {
  announce_abort(status);
  return ORIGINAL(MPI_Abort)(communicator, status);
}

// libc's own forms of the next five reach its exit directly.
void verr(int status, const char* format, va_list values) {
  vwarn(format, values);
  exit(status);
}

void verrx(int status, const char* format, va_list values) {
  vwarnx(format, values);
  exit(status);
}

void err(int status, const char* format, ...) {
  va_list values;
  va_start(values, format);
  verr(status, format, values);
}

void errx(int status, const char* format, ...) {
  va_list values;
  va_start(values, format);
  verrx(status, format, values);
}

void error(int status, int number, const char* format, ...) {
  va_list values;
  va_start(values, format);
  char* words = nullptr;
  if (vasprintf(&words, format, values) < 0) words = nullptr;
  va_end(values);
  ORIGINAL(error)(0, number, "%s", words != nullptr ? words : format);
  std::free(words);
  if (status != 0) exit(status);
}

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
