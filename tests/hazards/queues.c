/* usage: queues SCENARIO COUNT
   One thread fills and empties a long queue between two endpoints. It takes a second or so; were
   the time to grow with the square of the count, it would take many minutes. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "job.h"

static MPI_Comm handles[2];
static MPI_Request* requests;
static int* values;
static int count;

static void expect(int value, int source, int tag) {
  int got = -1;
  MPI_Recv(&got, 1, MPI_INT, source, tag, handles[0], MPI_STATUS_IGNORE);
  CHECK(got == value);
}

static void wildcards(void) {
  for (int tag = 1; tag <= 2; ++tag) {
    for (int i = 0; i < count; ++i) MPI_Send(&i, 1, MPI_INT, 0, tag, handles[1]);
  }
  for (int i = 0; i < count; ++i) MPI_Send(&i, 1, MPI_INT, 0, 3, handles[0]);
  for (int i = 0; i < count; ++i) expect(i, 0, MPI_ANY_TAG);
  for (int i = 0; i < count; ++i) expect(i, MPI_ANY_SOURCE, 2);
  for (int i = 0; i < count; ++i) expect(i, MPI_ANY_SOURCE, MPI_ANY_TAG);
}

static void cancels(void) {
  for (int i = 0; i < count; ++i) {
    MPI_Irecv(&values[i], 1, MPI_INT, 1, 0, handles[0], &requests[i]);
    MPI_Issend(&values[count + i], 1, MPI_INT, 1, 0, handles[0], &requests[count + i]);
  }
  for (int i = 2 * count; i-- > 0;) MPI_Cancel(&requests[i]);
  for (int i = 0; i < 2 * count; ++i) {
    MPI_Status status;
    int cancelled = 0;
    MPI_Wait(&requests[i], &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
  }
}

/* Messages pass while one side's collectives are queued. */
static void collectives(void) {
  for (int side = 0; side < 2; ++side) {
    for (int i = side * count; i < (side + 1) * count; ++i) {
      values[i] = i;
      MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, handles[side], &requests[i]);
    }
    for (int i = 0; i < count; ++i) {
      MPI_Send(&i, 1, MPI_INT, 0, 0, handles[1]);
      expect(i, 1, 0);
    }
  }
  MPI_Waitall(2 * count, requests, MPI_STATUSES_IGNORE);
  for (int i = 0; i < 2 * count; ++i) CHECK(values[i] == 2 * (i % count) + count);
}

#if MPI_VERSION >= 4
static void partitions(void) {
  MPI_Request both[2];
  MPI_Precv_init(values, count, 1, MPI_INT, 1, 0, handles[0], MPI_INFO_NULL, &both[0]);
  MPI_Psend_init(values + count, count, 1, MPI_INT, 0, 0, handles[1], MPI_INFO_NULL, &both[1]);
  MPI_Startall(2, both);
  for (int i = count; i-- > 0;) {
    values[count + i] = i;
    MPI_Pready(i, both[1]);
    for (int arrived = 0; !arrived;) MPI_Parrived(both[0], i, &arrived);
    CHECK(values[i] == i);
  }
  MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
}
#endif

/* A thread that waits for a nonblocking collective is not woken at every tick of 10 ms. */
static void wait_for_sleeper(MPI_Comm comm, int rank, int size) {
  struct rusage before, after;
  MPI_Request request;
  const double start = MPI_Wtime();
  getrusage(RUSAGE_THREAD, &before);
  if (rank == size - 1) usleep(1000000);
  MPI_Ibarrier(comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  getrusage(RUSAGE_THREAD, &after);
  CHECK(after.ru_nvcsw - before.ru_nvcsw < 25 * (MPI_Wtime() - start));
}
static void sleeper(void) { on_threads(2, handles, wait_for_sleeper); }

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {
    {"wildcards", wildcards},
    {"cancels", cancels},
    {"collectives", collectives},
#if MPI_VERSION >= 4
    {"partitions", partitions},
#endif
    {"sleeper", sleeper},
    {NULL, NULL}
  };
  CHECK(argc == 3);
  int chosen = 0;
  while (strcmp(scenarios[chosen].name, argv[1]) != 0) CHECK(scenarios[++chosen].name != NULL);
  count = atoi(argv[2]);
  requests = calloc(2 * count, sizeof *requests);
  values = calloc(2 * count, sizeof *values);
  begin();
  MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, handles);
  scenarios[chosen].run();
  const int code = MPI_Finalize();
  free(requests);
  free(values);
  return code;
}
