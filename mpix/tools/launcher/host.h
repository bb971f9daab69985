/* What mpix-run and a rank's copy of libmpix_rank offer each other. That library stands in front of
   the C library, and its globals are what the C library would keep for a process. */
#ifndef MPIX_TOOLS_LAUNCHER_HOST_H
#define MPIX_TOOLS_LAUNCHER_HOST_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct MpixRankStart {
  int index; /* among the ranks of the process */
  const char* program;
  int input;             /* the descriptor that is the rank's standard input */
  bool shares_directory; /* with other ranks, since the kernel refused it one of its own */
};

#define MPIX_RANK_LIBC_NAME "mpix_rank_libc"

struct MpixRankLibc {
  /* Runs on the rank's main thread before any constructor. Returns the rank's environment. */
  char** (*begin)(const struct MpixRankStart* start);
  void (*enter_thread)(void);
  /* Runs the atexit handlers and the destructors of static objects, each once. */
  void (*run_exit_handlers)(int status);
  void (*flush_standard_streams)(void);
  char* (*read_variable)(const char* name); /* getenv */
};

struct MpixTimes {
  int64_t user; /* nanoseconds */
  int64_t system;
};

/* The function or variable that the process itself uses under that name. */
void* mpix_host_next(const char* name);
/* Guards state of the C library that ranks take turns with. */
void mpix_host_lock(void);
void mpix_host_unlock(void);

/* Ends the job, saying that the calling rank `what`. */
__attribute__((noreturn)) void mpix_host_refuse(const char* what);
/* As _exit does for a process. */
__attribute__((noreturn)) void mpix_host_exit_at_once(int status);
/* Called in the child of a fork. */
void mpix_host_forked(int rank);
/* Warns if another rank has made that file too. */
void mpix_host_claim_file(int rank, dev_t device, ino_t inode, const char* path);

/* Writes to the process's descriptor 1 or 2, in whole lines. */
ssize_t mpix_host_write(int rank, int descriptor, const char* bytes, size_t count);

pid_t mpix_host_main_thread(int rank);
struct MpixTimes mpix_host_times(int rank);

int mpix_host_sigaction(int rank, int number, const struct sigaction* action,
                        struct sigaction* old);
/* The rank sends a signal to its own process. */
void mpix_host_kill(int rank, int number);
/* The rank has taken a signal without a handler, as sigwait does. Puts `info` right. */
void mpix_host_took_signal(int rank, siginfo_t* info);

/* dlopen and its kin. `caller` is an address in the calling object. */
void* mpix_host_dlopen(int rank, const char* name, int flags, const void* caller);
int mpix_host_dlclose(int rank, void* handle);
char* mpix_host_dlerror(void);
/* Returns false, and leaves the search to the loader, unless the handle is the global scope's. */
bool mpix_host_dlsym(int rank, void* handle, const char* name, const void* caller, void** result);
/* The file of the rank's copy that holds the address, or null. */
const char* mpix_host_file_of(int rank, const void* address);

#ifdef __cplusplus
}
#endif

#endif
