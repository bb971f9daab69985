/* usage: lifetimes SCENARIO [NUMBER]
   Jobs that are killed, interrupted, forked, or ended in haste. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

static timer_t start_timer(struct sigevent event, long first_us, long period_us) {
  const struct itimerspec times = {{0, period_us * 1000}, {0, first_us * 1000}};
  timer_t timer;
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &times, NULL) == 0);
  return timer;
}

static void die_in(long microseconds) {
  printf("pid %d\n", getpid());
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
  if (process == processes - 1)
    start_timer((struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                microseconds, 0);
}

static void exchange_for_ever(MPI_Comm comm, int rank, int size) {
  for (;;) exchange(comm, rank, size);
}

static void do_nothing(MPI_Comm comm, int rank, int size) { (void)comm, (void)rank, (void)size; }

/* It must be longer than a signal's delivery, which on an emulated processor takes milliseconds. */
static long interruption_period_us = 300;
static atomic_int interruptions;
static void count_interruption(int number) {
  (void)number;
  ++interruptions;
}

/* The handler does not restart system calls. */
static timer_t interrupt_this_thread(void) {
  CHECK(sigaction(SIGUSR2, &(struct sigaction){.sa_handler = count_interruption}, NULL) == 0);
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR2};
  event._sigev_un._tid = gettid();
  return start_timer(event, 100, interruption_period_us);
}

static void exchange_interrupted(MPI_Comm comm, int rank, int size) {
  const timer_t timer = interrupt_this_thread();
  exchange(comm, rank, size);
  /* The others are interrupted in their sleep. */
  for (struct timespec left = {0, 5000000}; rank == 0 && nanosleep(&left, &left) != 0;) continue;
  MPI_Barrier(comm);
  timer_delete(timer);
}

#ifdef __SANITIZE_ADDRESS__
/* UBSan opens a pipe for a moment to test an address, and another thread may be doing so. */
static const char count_descriptors[] =
    "n=0; for f in /proc/self/fd/*; do [ -p $f ] || n=$((n + 1)); done; exit $n";
#else
static const char count_descriptors[] = "set -- /proc/self/fd/*; exit $#";
#endif

static int descriptors_of_a_child(void) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    execl("/bin/sh", "sh", "-c", count_descriptors, NULL);
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) > 0);
  return WEXITSTATUS(status);
}

static int inherited_without_endpoints;

/* Both buffers are in use during the fork, and are written again after it. */
static void exchange_and_fork(MPI_Comm comm, int rank, int size) {
  enum { bytes = 1 << 20 };
  char* sent = malloc(2 * bytes);
  char* received = sent + bytes;
  for (char round = 1; round <= 3; ++round) {
    MPI_Request requests[2];
    memset(sent, round, bytes);
    MPI_Irecv(received, bytes, MPI_CHAR, (rank + size - 1) % size, 1, comm, &requests[0]);
    MPI_Isend(sent, bytes, MPI_CHAR, (rank + 1) % size, 1, comm, &requests[1]);
    CHECK(descriptors_of_a_child() == inherited_without_endpoints);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(memcmp(sent, received, bytes) == 0);
  }
  free(sent);
  exchange(comm, rank, size);
}

/* The sender frees its endpoints, last first, and finalizes. The receiver never frees its own. */
static void leave_at_once(void) {
  enum { messages = 2000 };
  MPI_Comm handles[3], duplicate;
  MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 1, MPI_INFO_NULL, handles);
  MPI_Comm_dup(handles[0], &duplicate);
  MPIX_Comm_create_endpoints(duplicate, 2, MPI_INFO_NULL, handles + 1);
  for (int i = 0; process == 0 && i < messages; ++i) {
    MPI_Send(&i, 1, MPI_INT, processes - 1, 0, duplicate);
    MPI_Send(&i, 1, MPI_INT, 2 * processes - 1, 0, handles[1]);
  }
  if (process == 0) {
    for (int i = 3; i-- > 0;) MPI_Comm_free(&handles[i]);
    MPI_Comm_free(&duplicate);
  } else if (process == processes - 1) {
    usleep(100000);
    for (int i = 0; i < 2 * messages; ++i) {
      int value = -1;
      MPI_Recv(&value, 1, MPI_INT, 0, 0, i < messages ? handles[2] : duplicate, MPI_STATUS_IGNORE);
      CHECK(value == i % messages);
    }
  }
}

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  const int number = argc > 2 ? atoi(argv[2]) : 0;
  begin();
  if (strcmp(scenario, "exchange") == 0) {
    for (int round = 0; round < 3; ++round) on_new_endpoints(number, exchange);
  } else if (strcmp(scenario, "killed-in-set-up") == 0) {
    for (die_in(number);;) on_new_endpoints(4, do_nothing);
  } else if (strcmp(scenario, "killed-in-traffic") == 0) {
    MPI_Comm handles[2];
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2, MPI_INFO_NULL, handles);
    die_in(number);
    on_threads(2, handles, exchange_for_ever);
  } else if (strcmp(scenario, "interrupted") == 0) {
    if (number > 0) interruption_period_us = number;
    interrupt_this_thread();
    for (int round = 0; round < 5; ++round) on_new_endpoints(2, exchange_interrupted);
    CHECK(interruptions > 0);
  } else if (strcmp(scenario, "forked") == 0) {
    inherited_without_endpoints = descriptors_of_a_child();
    on_new_endpoints(2, exchange_and_fork);
  } else {
    CHECK(strcmp(scenario, "leaves-at-once") == 0);
    leave_at_once();
  }
  return MPI_Finalize();
}
