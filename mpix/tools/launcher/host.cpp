// Answers the ranks' copies of libmpix_rank.
#include "mpix/tools/launcher/host.h"

#include <dlfcn.h>
#include <stdio_ext.h>

#include <cstdio>
#include <map>

#include "mpix/tools/launcher/output.hpp"
#include "mpix/tools/launcher/ranks.hpp"
#include "mpix/tools/launcher/signals.hpp"

using namespace mpix::launcher;

namespace {

std::recursive_mutex libc_mutex;

FILE* const* const all_streams = static_cast<FILE**>(dlsym(RTLD_NEXT, "_IO_list_all"));

// What dlerror says next, unless the loader has something to say. Plain, since a destructor that
// runs after the thread's own may load a library.
thread_local char load_error[1024];
thread_local bool has_load_error = false;

}  // namespace

void* mpix_host_next(const char* name) { return dlsym(RTLD_NEXT, name); }

void mpix_host_lock() { libc_mutex.lock(); }
void mpix_host_unlock() { libc_mutex.unlock(); }

void mpix_host_refuse(const char* what) {
  std::fprintf(stderr, "mpix-run: rank %d %s\n", own_rank() != nullptr ? own_rank()->number : -1,
               what);
  abort_job(EXIT_FAILURE);
}

void mpix_host_exit_at_once(int status) { exit_at_once(status); }

void mpix_host_forked(int rank) {
  new (&libc_mutex) std::recursive_mutex;
  rank_at(rank).libraries.reset_locks();
  adopt_actions(rank);
  // The parent will write what any rank has buffered, and the child must not write it again.
  for (FILE* stream = *all_streams; stream != nullptr; stream = stream->_chain) {
    if (__fpending(stream) > 0) __fpurge(stream);
  }
}

void mpix_host_claim_file(int rank, dev_t device, ino_t inode, const char* path) {
  static auto& makers = *new std::map<std::tuple<dev_t, ino_t, std::string>, int>;
  static bool warned = false;
  const std::lock_guard lock(libc_mutex);
  const int first = makers.try_emplace({device, inode, path}, rank).first->second;
  if (first == rank || std::exchange(warned, true)) return;
  std::fprintf(stderr,
               "mpix-run: ranks %d and %d both write %s: the ranks of a process have one process "
               "id, so name such a file after the rank\n",
               rank_at(first).number, rank_at(rank).number, path);
}

ssize_t mpix_host_write(int rank, int descriptor, const char* bytes, size_t count) {
  return write_lines(rank, descriptor, {bytes, count});
}

pid_t mpix_host_main_thread(int rank) { return rank_at(rank).main_thread; }

MpixTimes mpix_host_times(int rank) { return rank_at(rank).threads.times(); }

int mpix_host_sigaction(int rank, int number, const struct sigaction* action,
                        struct sigaction* old) {
  return set_action(rank, number, action, old);
}

void mpix_host_kill(int rank, int number) { signal_own_process(rank, number); }

void mpix_host_took_signal(int rank, siginfo_t* info) { took_signal(rank, *info); }

void* mpix_host_dlopen(int rank, const char* name, int flags, const void* caller) {
  has_load_error = false;
  try {
    return rank_at(rank).libraries.open(name, flags, caller);
  } catch (const std::exception& error) {
    std::snprintf(load_error, sizeof load_error, "%s", error.what());
    has_load_error = true;
    // A program may take this for a missing library, and go on without it.
    if (std::string_view(load_error).find("MPIX_SHARED_LIBRARIES") != std::string_view::npos)
      std::fprintf(stderr, "mpix-run: rank %d: %s\n", rank_at(rank).number, load_error);
    return nullptr;
  }
}

int mpix_host_dlclose(int rank, void* handle) {
  return rank_at(rank).libraries.close(handle) ? 0 : dlclose(handle);
}

char* mpix_host_dlerror() {
  char* loaders = dlerror();
  return std::exchange(has_load_error, false) && loaders == nullptr ? load_error : loaders;
}

bool mpix_host_dlsym(int rank, void* handle, const char* name, const void* caller, void** result) {
  has_load_error = false;
  Namespace& libraries = rank_at(rank).libraries;
  if (handle != RTLD_DEFAULT && !libraries.is_program(handle)) return false;
  *result = libraries.find(name, handle == RTLD_DEFAULT ? caller : nullptr);
  return true;
}

const char* mpix_host_file_of(int rank, const void* address) {
  return rank_at(rank).libraries.file_of(address);
}
