/* G17: ranks and their origins map to each other in all models, also for an unattached thread. */
#include "../validation.h"

/* The parent's last `idle` ranks have made no endpoints. */
static void check_origins(MPI_Comm comm, int idle) {
  int rank = 0, parent = 0, index = 0;
  for (int maker = 0; maker < processes - idle; ++maker) {
    for (int own = 0; own < count_of(maker); ++own) {
      OK(MPIX_Comm_endpoint_rank(comm, maker, own, &rank));
      CHECK(rank == first_of(maker) + own);
      OK(MPIX_Comm_endpoint_origin(comm, rank, &parent, &index));
      CHECK(parent == maker && index == own);
    }
    RAISES(MPIX_Comm_endpoint_rank(comm, maker, count_of(maker), &rank), MPI_ERR_ARG);
  }
  if (idle > 0) RAISES(MPIX_Comm_endpoint_rank(comm, processes - 1, 0, &rank), MPI_ERR_ARG);
  RAISES(MPIX_Comm_endpoint_rank(comm, processes, 0, &rank), MPI_ERR_RANK);
  RAISES(MPIX_Comm_endpoint_origin(comm, size_of(comm), &parent, &index), MPI_ERR_RANK);
  OK(MPIX_Comm_endpoint_rank(comm, MPI_PROC_NULL, 0, &rank));
  OK(MPIX_Comm_endpoint_origin(comm, MPI_PROC_NULL, &parent, &index));
  CHECK(rank == MPI_PROC_NULL && parent == MPI_PROC_NULL);
}

int main(int argc, char** argv) {
  begin(argc, argv);
  const int idle = processes > 1;
  const int own = idle && process == processes - 1 ? 0 : count;
  OK(MPI_Comm_create_endpoints(MPI_COMM_WORLD, own, MPI_INFO_NULL, handles));
  if (own > 0) check_origins(handles[0], idle);
  free_handles(own);

  MPI_Comm threadcomm;
  OK(MPIX_Threadcomm_init(MPI_COMM_WORLD, count, &threadcomm));
  check_origins(threadcomm, 0);
  OK(MPIX_Threadcomm_free(&threadcomm));

  create_endpoints();
  check_origins(MPI_COMM_TWORLD, 0);
  int rank = 0;
  OK(MPIX_Comm_endpoint_rank(MPI_COMM_PROCESS, 0, 1, &rank));
  CHECK(rank == 1);
  RAISES(MPIX_Comm_endpoint_rank(MPI_COMM_WORLD, 0, 0, &rank), MPI_ERR_COMM);
  return end();
}
