/* usage: flood SCENARIO
   Rank 1 and the ranks above it send faster than rank 0 receives. The job has four ranks. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "holdings.h"
#include "job.h"

enum { mebibyte = 1 << 20, words = 1000, messages = 12000 }; /* 96 MB from each sender */

static const char* scenario;
static int is(const char* name) { return strcmp(scenario, name) == 0; }

static void send_all(MPI_Comm comm, int count, int to) {
  long data[words] = {0};
  for (long i = 0; i < count; ++i) {
    data[0] = data[words - 1] = i;
    CHECK(MPI_Send(data, words, MPI_LONG, to, 0, comm) == MPI_SUCCESS);
  }
}

static void receive_one(MPI_Comm comm, int from, long number) {
  long data[words];
  CHECK(MPI_Recv(data, words, MPI_LONG, from, 0, comm, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  CHECK(data[0] == number && data[words - 1] == number);
}

static void receive_all(MPI_Comm comm, int count, int from) {
  for (long i = 0; i < count; ++i) receive_one(comm, from, i);
}

/* The bound follows the time that has passed, so it holds on a busy machine too. */
static void check_held(long before, double seconds_away) {
  const long held = heap_bytes() - before;
  if (held > (24 + 20 * seconds_away) * mebibyte) printf("%ld MiB are held\n", held / mebibyte);
  CHECK(held <= (24 + 20 * seconds_away) * mebibyte);
}

static void late(MPI_Comm comm, int rank, int size) {
  const long before = heap_bytes();
  const double start = MPI_Wtime();
  MPI_Barrier(comm);
  if (rank != 0) return send_all(comm, messages / 2, 0);
  usleep(500000);
  check_held(before, MPI_Wtime() - start);
  for (int from = 1; from < size; ++from) receive_all(comm, messages / 2, from);
}

/* Rank 0 pauses now and then, and also tests for a message that comes last. */
static void steady(MPI_Comm comm, int rank, int size) {
  long data[words] = {0}, result[words], last = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  const long before = heap_bytes();
  double longest_pause = 0, previous = MPI_Wtime();
  if (rank == 0) MPI_Irecv(&last, 1, MPI_LONG, 1, 1, comm, &request);
  for (long i = 0; i < messages; ++i) {
    data[0] = data[words - 1] = i;
    if (is("steady-sends")) {
      if (rank == 0) receive_one(comm, 1, i);
      if (rank == 1) MPI_Send(data, words, MPI_LONG, 0, 0, comm);
    } else {
      MPI_Reduce(data, result, words, MPI_LONG, MPI_SUM, 0, comm);
      CHECK(rank != 0 || result[words - 1] == i * size);
    }
    if (rank != 0) continue;
    int done;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    const double now = MPI_Wtime();
    if (now - previous > longest_pause) longest_pause = now - previous;
    previous = now;
    if (i % 100 != 0) continue;
    usleep(2000);
    check_held(before, longest_pause);
  }
  if (rank == 1) MPI_Send(&last, 1, MPI_LONG, 0, 1, comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Each part ends only if sends are buffered beyond the budget. */
static void buffered(MPI_Comm comm, int rank, int size) {
  enum { count = messages / 5 };
  const int last = size - 1;
  /* The receiver waits for somebody else. */
  if (rank == last) send_all(comm, count, 0);
  MPI_Barrier(comm);
  if (rank == 0) receive_all(comm, count, last);
  /* It waits for a later message of the same sender's: in a probe, and in a loop of tests. */
  for (int probes = 0; probes < 2; ++probes) {
    if (rank == last) {
      send_all(comm, count, 0);
      MPI_Send(NULL, 0, MPI_INT, 0, 1, comm);
    }
    if (rank != 0) continue;
    MPI_Request request;
    if (probes) MPI_Probe(last, 1, comm, MPI_STATUS_IGNORE);
    MPI_Irecv(NULL, 0, MPI_INT, last, 1, comm, &request);
    for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    receive_all(comm, count, last);
  }
  /* Both sides send first. */
  if (rank != 0 && rank != last) return;
  send_all(comm, count, last - rank);
  receive_all(comm, count, last - rank);
}

/* At the slow rate this would take a minute, which the time limit does not allow. */
static void drive_both_sides(void) {
  MPI_Comm handles[2];
  MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, handles);
  send_all(handles[0], 10 * messages, 1);
  receive_all(handles[1], 10 * messages, 0);
}

static long address_space(void) {
  FILE* sizes = fopen("/proc/self/statm", "re");
  long pages = 0;
  CHECK(sizes != NULL && fscanf(sizes, "%ld", &pages) == 1);
  fclose(sizes);
  return pages * sysconf(_SC_PAGESIZE);
}

/* First the progress thread runs out of memory, and then a probe and a receive. */
static void out_of_memory(MPI_Comm comm, int rank, int size) {
  enum { count = 2 * messages };
  long last = -1;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Barrier(comm); /* All threads have their stacks. */
  if (rank == 0) {
    const rlim_t limit = address_space() + 4 * mebibyte;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, RLIM_INFINITY}) == 0);
  }
  MPI_Barrier(comm);
  if (rank == size - 1) {
    send_all(comm, count, 0);
    MPI_Send(&(long){7}, 1, MPI_LONG, 0, 1, comm);
  }
  if (rank != 0) return;
  usleep(300000);
  int class;
  MPI_Error_class(MPI_Probe(size - 1, 1, comm, MPI_STATUS_IGNORE), &class);
  CHECK(class == MPI_ERR_NO_MEM);
  MPI_Error_class(MPI_Recv(&last, 1, MPI_LONG, size - 1, 1, comm, MPI_STATUS_IGNORE), &class);
  CHECK(class == MPI_ERR_NO_MEM);
  receive_all(comm, count, size - 1);
  CHECK(last == -1);
  CHECK(MPI_Recv(&last, 1, MPI_LONG, size - 1, 1, comm, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  CHECK(last == 7);
}

/* Messages that nobody receives come before their communicator is freed, and after. */
static void unreceived(MPI_Comm comm, int rank, int size) {
  const long before = heap_bytes();
  for (int round = 0; round < 20; ++round) {
    MPI_Comm duplicate;
    MPI_Comm_dup(comm, &duplicate);
    for (int half = 0; half < 2; ++half) {
      if (rank == size - 1) {
        send_all(duplicate, 100, 0);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, comm);
      }
      if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, size - 1, 0, comm, MPI_STATUS_IGNORE);
      if (half == (rank == 0 ? 0 : 1)) MPI_Comm_free(&duplicate);
      MPI_Barrier(comm);
    }
  }
  CHECK(rank != 0 || heap_bytes() - before < 6 * mebibyte);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  scenario = argv[1];
  begin();
  if (is("one-thread")) {
    drive_both_sides();
  } else {
    on_new_endpoints(4 / processes, is("late")            ? late
                                    : is("buffered")      ? buffered
                                    : is("out-of-memory") ? out_of_memory
                                    : is("unreceived")    ? unreceived
                                                          : steady);
  }
  return MPI_Finalize();
}
