/* For debuggers and profilers. With an argument, rank 1 crashes. Built with LIBRARY, it is the
   library that the program needs. */
#ifdef LIBRARY
int library_rank;

void visit_library(int rank, int* place) {
  library_rank = rank;
  *place = library_rank; /* stop in the library */
}
#else
#include <mpi.h>
#include <stddef.h>

int own_rank;

void visit_library(int rank, int* place);

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
  int copy = 0;
  visit_library(own_rank, argc > 1 && own_rank == 1 ? NULL : &copy);
  MPI_Allreduce(MPI_IN_PLACE, &copy, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return MPI_Finalize();
}
#endif
