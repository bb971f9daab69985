/* Starts the library for its rank, and holds the few variables of other libraries that are a
 * rank's. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpix/tools/launcher/libc/libc.h"

struct MpixRankStart self;
bool forked;

extern struct Next __start_mpix_next[] __attribute__((visibility("hidden")));
extern struct Next __stop_mpix_next[] __attribute__((visibility("hidden")));

static char** begin(const struct MpixRankStart* start) {
  self = *start;
  for (struct Next* next = __start_mpix_next; next != __stop_mpix_next; ++next)
    next->address = mpix_host_next(next->name);
  begin_environment();
  begin_descriptors();
  begin_streams();
  return environ;
}

const struct MpixRankLibc mpix_rank_libc = {begin, use_rank_locale, run_exit_handlers,
                                            flush_standard_streams, getenv};

void* allocated(void* memory) {
  if (!memory) mpix_host_refuse("has run out of memory");
  return memory;
}

/* The base's Fortran bindings store the addresses of the rank's common blocks here. */
int* MPI_F_STATUS_IGNORE;
int* MPI_F_STATUSES_IGNORE;

/* libgomp has one lock for every unnamed `omp critical` of the process. Ranks that communicate
   inside one would deadlock on it. */
static pthread_mutex_t critical = PTHREAD_MUTEX_INITIALIZER;

void GOMP_critical_start(void) { pthread_mutex_lock(&critical); }
void GOMP_critical_end(void) { pthread_mutex_unlock(&critical); }
