/* Process 1 is stopped while every endpoint of process 0 has sends pending towards it. Process 0
   lets it go on only after a round trip with process 2, so that must not depend on it. */
#include <signal.h>
#include <stdio.h>
#include <sys/types.h>
#include <unistd.h>

#include "tests/hazards/job.h"

enum { endpoints = 6, sends = 400, bytes = 4096 };

static int has_stopped(pid_t pid) {
  char path[64], state = 0;
  snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
  FILE* const file = fopen(path, "r");
  CHECK(file != NULL && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
  fclose(file);
  return state == 'T';
}

int main(void) {
  static char data[bytes];
  static MPI_Request requests[endpoints * sends];
  MPI_Comm handles[endpoints];
  begin();
  CHECK(processes == 3);
  const int count = process == 0 ? endpoints : 1, stopped = endpoints, healthy = endpoints + 1;
  MPIX_Comm_create_endpoints(MPI_COMM_WORLD, count, MPI_INFO_NULL, handles);
  int pid = getpid(), word = 0;
  MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
  /* The base connects two processes when they first talk, for which both must run. */
  MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (process == 0) MPI_Recv(&word, 1, MPI_INT, stopped, 1, handles[0], MPI_STATUS_IGNORE);

  if (process == 0) {
    while (!has_stopped(pid)) usleep(1000);
    for (int i = 0; i < endpoints * sends; ++i) {
      MPI_Isend(data, bytes, MPI_CHAR, stopped, 0, handles[i % endpoints], &requests[i]);
    }
    MPI_Sendrecv_replace(&word, 1, MPI_INT, healthy, 0, healthy, 0, handles[0], MPI_STATUS_IGNORE);
    CHECK(word == 1);
    kill(pid, SIGCONT);
    MPI_Waitall(endpoints * sends, requests, MPI_STATUSES_IGNORE);
  } else if (process == 1) {
    MPI_Ssend(&word, 1, MPI_INT, 0, 1, handles[0]);
    raise(SIGSTOP);
    for (int i = 0; i < endpoints * sends; ++i) {
      MPI_Recv(data, bytes, MPI_CHAR, MPI_ANY_SOURCE, 0, handles[0], MPI_STATUS_IGNORE);
    }
  } else {
    MPI_Recv(&word, 1, MPI_INT, 0, 0, handles[0], MPI_STATUS_IGNORE);
    ++word;
    MPI_Send(&word, 1, MPI_INT, 0, 0, handles[0]);
  }
  for (int i = 0; i < count; ++i) MPI_Comm_free(&handles[i]);
  return MPI_Finalize();
}
