/* Makes a shared object a program: mpix-run finds its main here, and it can also be executed. */
#include "mpix/tools/launcher/runtime/program.h"

#include <pthread.h>

extern int main(int argc, char** argv, char** environment);
extern void* __dso_handle __attribute__((visibility("hidden")));
extern void __cxa_finalize(void* object);

/* Executed directly, the program is an ordinary MPI process, as configure scripts expect. */
static const char interpreter[] __attribute__((section(".interp"))) = MPIX_INTERPRETER;

static void run_exit_handlers(void) { __cxa_finalize(&__dso_handle); }

__attribute__((visibility("default")))
const struct MpixRankProgram mpix_rank_program __asm__(MPIX_RANK_PROGRAM_NAME) = {
    main, run_exit_handlers, interpreter};

__attribute__((visibility("default")))
const char mpix_rank_run_path[16384] __asm__(MPIX_RANK_RUN_PATH_NAME) = ".";

/* libgomp has one lock for every unnamed `omp critical` of the process. Ranks that communicate
   inside one would deadlock on it. */
static pthread_mutex_t critical = PTHREAD_MUTEX_INITIALIZER;

MPIX_PRIVATE void GOMP_critical_start(void) { pthread_mutex_lock(&critical); }
MPIX_PRIVATE void GOMP_critical_end(void) { pthread_mutex_unlock(&critical); }
