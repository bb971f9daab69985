/* A shared library that remembers its rank. */
#include <mpi.h>

int rank_from_library(void) {
  static int rank = -1;
  if (rank < 0) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}
