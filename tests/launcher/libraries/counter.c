/* A library with state of every kind. It is built under several names, to be linked or opened. */
#include <mpix/launch.h>

/* The program defines these. */
extern int rank;
extern int unloads;

static int calls;
static __thread int calls_of_thread;
__thread char NAME(ballast)[BALLAST];
static int constructed_as = -1;

__attribute__((constructor)) static void construct(void) { constructed_as = MPIX_Launch_index(); }
__attribute__((destructor)) static void destroy(void) { ++unloads; }

/* Returns the number of calls, or -1 if any state is not the calling rank's. */
int NAME(count)(int caller) {
  ++NAME(ballast)[0];
  const int own = caller == rank && constructed_as == MPIX_Launch_index();
  return ++calls == ++calls_of_thread && own ? calls : -1;
}

int shadowed(void) { return 2; }
