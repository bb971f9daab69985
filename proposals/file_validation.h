/* What the validation programs of the rules on files share. */
#ifndef PROPOSALS_FILE_VALIDATION_H
#define PROPOSALS_FILE_VALIDATION_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "validation.h"

static char file_name[] = "mpix-validation-XXXXXX";

/* Collective over MPI_COMM_WORLD: an empty file in the working directory, and its end. */
static inline void create_file(void) {
  if (process == 0) CHECK(close(mkstemp(file_name)) == 0);
  OK(MPI_Bcast(file_name, sizeof file_name, MPI_CHAR, 0, MPI_COMM_WORLD));
}
static inline void delete_file(void) {
  OK(MPI_Barrier(MPI_COMM_WORLD));
  if (process == 0) OK(MPI_File_delete(file_name, MPI_INFO_NULL));
}

static inline MPI_File open_file(MPI_Comm comm) {
  MPI_File file;
  OK(MPI_File_open(comm, file_name, MPI_MODE_RDWR, MPI_INFO_NULL, &file));
  return file;
}

/* Sets a view of every `step`th int, from the one of index `start` on. */
static inline void view_ints(MPI_File file, int start, int step) {
  MPI_Datatype spaced;
  OK(MPI_Type_create_resized(MPI_INT, 0, step * sizeof(int), &spaced));
  OK(MPI_Type_commit(&spaced));
  OK(MPI_File_set_view(file, start * sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL));
  OK(MPI_Type_free(&spaced));
}

/* Collective: afterwards every rank sees what all have written. */
static inline void publish(MPI_File file, MPI_Comm comm) {
  OK(MPI_File_sync(file));
  OK(MPI_Barrier(comm));
  OK(MPI_File_sync(file));
}

#endif
