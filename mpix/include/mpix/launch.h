/* What mpix-run asks of the library. Programs have no need of these calls. */
#ifndef MPIX_LAUNCH_H
#define MPIX_LAUNCH_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Called by every process after MPI_Init, on a thread that joins no rank and later calls the
   process's MPI_Finalize. Makes `count` ranks in this process. A thread that is about to abort the
   job, by MPI_Abort or a fatal error, first calls `before_abort`. `read_variable` is getenv for
   the environment of the calling thread's rank. */
int MPIX_Launch_create(int count, void (*before_abort)(void), char* (*read_variable)(const char*));

/* For the rest of its life the calling thread belongs to that rank of this process: MPI_COMM_WORLD,
   MPI_COMM_SELF, MPI_Init and MPI_Finalize are the rank's. */
int MPIX_Launch_join(int index);

/* The calling thread's rank ends without having called MPI_Init. If others call it, they fail. */
int MPIX_Launch_withdraw(void);

/* The index of the rank that the calling thread runs for, or -1. Safe in a signal handler. */
int MPIX_Launch_index(void);

/* How many sessions the calling thread's rank has initialised, and how many it has finalized. */
void MPIX_Launch_sessions(int* begun, int* ended);

/* Returns and forgets the code that the base last raised on this thread's rank, or MPI_SUCCESS. */
int MPIX_Launch_take_error(void);

#ifdef __cplusplus
}
#endif

#endif
