/* T1: all threads use one handle, between start and finish, as often as wanted. */
#include "../validation.h"

static MPI_Comm threadcomm;

static void talk(int index) {
  OK(MPIX_Threadcomm_start(threadcomm));
  OK(MPIX_Comm_test_threadcomm(threadcomm, &index));
  CHECK(index && size_of(threadcomm) == total);
  CHECK(rank_in(threadcomm) >= first && rank_in(threadcomm) < first + count);
  RAISES(MPIX_Threadcomm_start(threadcomm), MPI_ERR_COMM);
  MPI_Comm in_use = threadcomm;
  RAISES(MPIX_Threadcomm_free(&in_use), MPI_ERR_COMM);
  check_communication(threadcomm);
  OK(MPIX_Threadcomm_finish(threadcomm));
}

static void talk_repeatedly(int index) {
  for (int round = 0; round < 20; ++round) talk(index);
}

int main(int argc, char** argv) {
  begin(argc, argv);
  int flag;
  OK(MPIX_Comm_test_threadcomm(MPI_COMM_WORLD, &flag));
  CHECK(!flag);
  RAISES(MPIX_Threadcomm_start(MPI_COMM_WORLD), MPI_ERR_COMM);
  OK(MPIX_Threadcomm_init(MPI_COMM_WORLD, count, &threadcomm));
  RAISES(MPI_Barrier(threadcomm), MPI_ERR_COMM);
  RAISES(MPIX_Threadcomm_finish(threadcomm), MPI_ERR_COMM);
  on_threads(count, talk);
  on_threads(count, talk_repeatedly);
  OK(MPIX_Threadcomm_free(&threadcomm));
  CHECK(threadcomm == MPI_COMM_NULL);
  check_room_for(attribute(MPI_COMM_WORLD, MPI_ENDPOINTS));
  return end();
}
