/* Each rank's signal actions. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/time.h>

#include "cases.h"

static volatile sig_atomic_t caught;
static pthread_t catcher;

static void count(int number) {
  (void)number;
  catcher = pthread_self();
  ++caught;
}

static void await_signal(void) {
  while (!caught) usleep(1000);
  CHECK(caught == 1 && pthread_equal(catcher, pthread_self()));
}

/* From another process. All ranks are in one. */
static void send_from_outside(int number) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0 || fork() != 0) return;
  kill(getppid(), number);
  _exit(0);
}

static void signal_to_process(void) {
  signal(SIGTERM, rank == 1 ? SIG_IGN : count);
  send_from_outside(SIGTERM);
  if (rank != 1) await_signal();
}

static void signal_from_rank(void) {
  if (rank != 1) signal(SIGUSR2, count);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) CHECK(kill(getpid(), SIGUSR2) == 0 && caught);
  if (rank != 1) await_signal();
}

static void awaited_signal(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR2);
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  send_from_outside(SIGUSR2);
  int number = 0;
  CHECK(sigwait(&set, &number) == 0 && number == SIGUSR2);
  const int descriptor = signalfd(-1, &set, 0);
  send_from_outside(SIGUSR2);
  struct signalfd_siginfo info;
  CHECK(read(descriptor, &info, sizeof info) == sizeof info && info.ssi_code == SI_USER);
}

static void leave_slowly(int number) {
  (void)number;
  usleep(50000 * rank);
  if (rank == size - 1) puts("the last checkpoint was written");
  _exit(7);
}

/* Rank 0 ends the process, but not before the others' handlers have run. */
static void checkpoints(void) {
  sigaction(SIGTERM, &(struct sigaction){.sa_handler = leave_slowly}, NULL);
  send_from_outside(SIGTERM);
  for (;;) pause();
}

static void unhandled_signal(void) {
  if (rank != 1) signal(SIGTERM, count);
  send_from_outside(SIGTERM);
  for (;;) pause();
}

static sigjmp_buf recovery;

static void recover(int number, siginfo_t* info, void* context) {
  (void)context;
  siglongjmp(recovery, info->si_signo == number ? 1 + rank : -1);
}

static void own_signals(void) {
  struct sigaction action = {.sa_sigaction = recover, .sa_flags = SA_SIGINFO | SA_RESETHAND}, old;
  sigaction(SIGFPE, &action, NULL);
  signal(SIGALRM, count);
  MPI_Barrier(MPI_COMM_WORLD);
  const int jumped = sigsetjmp(recovery, 1);
  if (jumped == 0) raise(SIGFPE);
  CHECK(jumped == 1 + rank && sigaction(SIGFPE, NULL, &old) == 0 && old.sa_handler == SIG_DFL);

  alarm(100 + rank);
  MPI_Barrier(MPI_COMM_WORLD);
  const unsigned left = alarm(0);
  CHECK(left > 0 && left <= 100U + rank);
  if (rank == 1) setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1000}}, NULL);
  if (rank == 1) await_signal();
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(caught == (rank == 1));
}

const struct Case signal_cases[] = {CASE(signal_to_process),
                                    CASE(signal_from_rank),
                                    CASE(awaited_signal),
                                    CASE(unhandled_signal),
                                    CASE(own_signals),
                                    CASE(checkpoints),
                                    {0}};
