/* A PMPI profiler, which keeps its counts in globals as real ones do. */
#include <mpi.h>
#include <stdio.h>

static int reductions;

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  ++reductions;
  return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Finalize(void) {
  int rank = 0, total = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Reduce(&reductions, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("rank 0 made %d of %d reductions\n", reductions, total);
  return PMPI_Finalize();
}
