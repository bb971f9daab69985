/* usage: cycles COUNT [visitors]
   Creates, uses and frees endpoints that many times, and must hold no more afterwards. Visitors
   each talk to one endpoint that outlives them all. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "holdings.h"
#include "job.h"

static void cycle(void) {
  MPI_Comm handles[2];
  MPI_Request requests[4];
  int ranks[2], heard[2];
  const int size = 2 * processes;
  MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2, MPI_INFO_NULL, handles);
  for (int i = 0; i < 2; ++i) {
    ranks[i] = 2 * process + i;
    MPI_Irecv(&heard[i], 1, MPI_INT, MPI_ANY_SOURCE, 0, handles[i], &requests[i]);
    MPI_Isend(&ranks[i], 1, MPI_INT, (ranks[i] + 1) % size, 0, handles[i], &requests[2 + i]);
  }
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
  for (int i = 0; i < 2; ++i) {
    CHECK((heard[i] + 1) % size == ranks[i]);
    MPI_Comm_free(&handles[i]);
  }
}

static int visits;
static MPI_Comm lasting[2];

/* Rank 1 makes the visitors, and rank 0 receives them. */
static void visit(MPI_Comm comm, int rank, int size) {
  CHECK(size == 2);
  MPI_Comm alone;
  MPI_Comm_split(comm, rank, 0, &alone);
  for (int i = 0; i < visits; ++i) {
    MPI_Comm side = alone, joined;
    if (rank == 1) MPIX_Comm_create_endpoints(alone, 1, MPI_INFO_NULL, &side);
    MPI_Intercomm_create(side, 0, comm, 1 - rank, 0, &joined);
    /* Some say enough to be lent a ring. */
    for (int word = 0; word < (i % 3 == 0 ? 40 : 1); ++word) {
      int value = i + word + rank;
      MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, joined, MPI_STATUS_IGNORE);
      CHECK(value == i + word + 1 - rank);
    }
    MPI_Comm_free(&joined);
    if (rank == 1) MPI_Comm_free(&side);
  }
  MPI_Comm_free(&alone);
}

static void run_visits(int count) {
  visits = count;
  on_threads(2 / processes, lasting, visit);
}

static void run_cycles(int count) {
  for (int i = 0; i < count; ++i) cycle();
}

/* UCX makes a pool of some 150 KB when a message first arrives before its receive, and keeps it.
   Sooner or later that happens to a message of the set-up, so it is made to happen now. */
static void fill_pools_of_base(void) {
  static char data[4096];
  const int next = (process + 1) % processes, previous = (process + processes - 1) % processes;
  for (int bytes = 1; processes > 1 && bytes <= (int)sizeof data; bytes *= 4) {
    MPI_Request request;
    MPI_Isend(data, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD, &request);
    MPI_Probe(previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    char copy[sizeof data];
    MPI_Recv(copy, bytes, MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

int main(int argc, char** argv) {
  CHECK(argc == 2 || argc == 3);
  const int cycles = atoi(argv[1]);
  void (*const run)(int) = argc == 3 ? run_visits : run_cycles;
  begin();
  if (argc == 3) MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2 / processes, MPI_INFO_NULL, lasting);
  /* Tables and the base's pools reach their sizes. */
  fill_pools_of_base();
  run(cycles / 10);
  usleep(100000); /* Freed endpoints close in the background. */
  const long descriptors = count_descriptors(), mappings = count_mappings(), heap = heap_bytes();
  run(cycles);

  /* For each cycle, less than half of the least block that malloc gives. The rest is for bounded
     tables, such as the chunks of requests, 16 KiB for each endpoint that is open at one time. */
  const long heap_slack = 6 * cycles + 100000, mapping_slack = 8;
  int level = 0;
  for (int tries = 0; !level && tries < 250; ++tries) {
    /* Visitors that have closed are forgotten when the next one comes. */
    if (argc == 3) run(1);
    usleep(20000);
    level = count_descriptors() <= descriptors && count_mappings() <= mappings + mapping_slack &&
            heap_bytes() <= heap + heap_slack;
    MPI_Allreduce(MPI_IN_PLACE, &level, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  }
  printf(
      "process %d: descriptors %ld to %ld, mappings %ld to %ld, heap %ld to %ld (%.1f for each "
      "cycle)\n",
      process, descriptors, count_descriptors(), mappings, count_mappings(), heap, heap_bytes(),
      (double)(heap_bytes() - heap) / cycles);
  fflush(stdout);
  CHECK(level);
  return MPI_Finalize();
}
