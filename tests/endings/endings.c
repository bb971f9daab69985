/* Ends a job in the way that its argument names, from the last endpoint, while the others wait. */
#define _GNU_SOURCE
#include <mpix/endpoints.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char* way;
static atomic_int receiver; /* the number of a thread that is about to receive */

static int is_asleep(const atomic_int* thread) {
  char path[64], call[32] = "";
  snprintf(path, sizeof path, "/proc/self/task/%d/syscall", *thread);
  FILE* file = fopen(path, "re");
  if (file == NULL) return 0;
  const int asleep = fgets(call, sizeof call, file) != NULL && atoi(call) == SYS_futex;
  fclose(file);
  return asleep;
}

static void* run_rank(void* handle) {
  const MPI_Comm comm = *(MPI_Comm*)handle;
  int rank, size;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  if (rank == size - 1) {
    if (strcmp(way, "abort") == 0) MPI_Abort(comm, 37);
#if MPI_VERSION >= 4
    if (strcmp(way, "errors-abort") == 0) MPI_Comm_set_errhandler(comm, MPI_ERRORS_ABORT);
#endif
    MPI_Send(&rank, 1, MPI_INT, 4321, 0, comm);
    /* Reached only if the error was let pass; the job then succeeds, which fails the test. */
    for (int peer = 0; peer < rank; ++peer) MPI_Send(NULL, 0, MPI_INT, peer, 0, comm);
  } else {
    receiver = gettid();
    MPI_Recv(NULL, 0, MPI_INT, size - 1, 0, comm, MPI_STATUS_IGNORE);
  }
  return NULL;
}

int main(int argc, char** argv) {
  MPI_Comm handles[2];
  pthread_t thread;
  way = argv[1];
  MPI_Init(&argc, &argv);
  MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2, MPI_INFO_NULL, handles);
  if (strcmp(way, "finalize") == 0) {
    pthread_create(&thread, NULL, run_rank, &handles[0]);
    /* The receiver has entered its call once it has gone to sleep there. */
    while (!is_asleep(&receiver)) usleep(1000);
    return MPI_Finalize();
  }
  pthread_create(&thread, NULL, run_rank, &handles[1]);
  run_rank(&handles[0]);
  pthread_join(thread, NULL);
  MPI_Finalize();
  return 0;
}
