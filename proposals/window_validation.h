/* What the validation programs of windows share. */
#ifndef PROPOSALS_WINDOW_VALIDATION_H
#define PROPOSALS_WINDOW_VALIDATION_H

#include "validation.h"

/* One for each of the process's endpoints. */
static MPI_Win windows[most_endpoints];

/* Collective over the endpoints. Errors return. */
static inline void create_window(int index, long* memory, int length) {
  OK(MPI_Win_create(memory, length * (MPI_Aint)sizeof *memory, sizeof *memory, MPI_INFO_NULL,
                    handles[index], &windows[index]));
  OK(MPI_Win_set_errhandler(windows[index], MPI_ERRORS_RETURN));
}

static inline void free_window(int index) { OK(MPI_Win_free(&windows[index])); }

/* Adds to the first value of a rank that is locked, and returns what it was. */
static inline long fetch_and_add(int index, int rank, long value) {
  long old = -1;
  OK(MPI_Fetch_and_op(&value, &old, MPI_LONG, rank, 0, MPI_SUM, windows[index]));
  OK(MPI_Win_flush(rank, windows[index]));
  return old;
}

#endif
