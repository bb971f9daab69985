/* Signal actions, which mpix-run keeps for each rank, and the timers that send signals. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "mpix/tools/launcher/libc/libc.h"

int sigaction(int number, const struct sigaction* action, struct sigaction* old) {
  return forked ? NEXT(sigaction)(number, action, old)
                : mpix_host_sigaction(self.index, number, action, old);
}

static sighandler_t set_handler(int number, sighandler_t handler, unsigned flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags}, old;
  return sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

sighandler_t signal(int number, sighandler_t handler) {
  return set_handler(number, handler, SA_RESTART);
}
ALIAS(bsd_signal, signal);

/* What signal is called in strict C. */
sighandler_t __sysv_signal(int number, sighandler_t handler) {
  return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
}
ALIAS(sysv_signal, __sysv_signal);

int kill(pid_t process, int number) {
  if (forked || process != NEXT(getpid)() || number <= 0 || number >= NSIG || number == SIGKILL ||
      number == SIGSTOP)
    return NEXT(kill)(process, number);
  mpix_host_kill(self.index, number);
  return 0;
}

int sigtimedwait(const sigset_t* set, siginfo_t* result, const struct timespec* timeout) {
  siginfo_t info;
  const int number = NEXT(sigtimedwait)(set, &info, timeout);
  /* The C library reports SI_TKILL as SI_USER. A rank's own kill never gets here as that. */
  const bool for_thread = number > 0 && info.si_code == SI_USER && info.si_pid == NEXT(getpid)();
  if (number > 0 && !for_thread && !forked) mpix_host_took_signal(self.index, &info);
  if (number > 0 && result) *result = info;
  return number;
}

int sigwaitinfo(const sigset_t* set, siginfo_t* info) { return sigtimedwait(set, info, NULL); }

int sigwait(const sigset_t* set, int* number) {
  const int taken = (int)TEMP_FAILURE_RETRY(sigwaitinfo(set, NULL));
  return taken < 0 ? errno : (*number = taken, 0);
}

/* The newest of the rank's. A program has no need of more than one. */
static _Atomic int signal_descriptor = -1;

int signalfd(int descriptor, const sigset_t* set, int flags) {
  const int result = NEXT(signalfd)(descriptor, set, flags);
  if (result >= 0) signal_descriptor = result;
  return result;
}

void note_close(int descriptor) {
  atomic_compare_exchange_strong(&signal_descriptor, &descriptor, -1);
}

ssize_t note_read(int descriptor, void* bytes, ssize_t count) {
  if (descriptor != signal_descriptor || forked) return count;
  struct signalfd_siginfo* taken = bytes;
  for (ssize_t left = count; left > 0; left -= sizeof *taken, ++taken) {
    siginfo_t info = {.si_signo = (int)taken->ssi_signo,
                      .si_errno = taken->ssi_errno,
                      .si_code = taken->ssi_code};
    info.si_pid = (pid_t)taken->ssi_pid;
    info.si_uid = taken->ssi_uid;
    mpix_host_took_signal(self.index, &info);
    taken->ssi_errno = info.si_errno;
    taken->ssi_code = info.si_code;
  }
  return count;
}

/* A timer's signal goes to the rank's main thread. */
int timer_create(clockid_t clock, struct sigevent* event, timer_t* timer) {
  if (forked || (event && event->sigev_notify != SIGEV_SIGNAL))
    return NEXT(timer_create)(clock, event, timer);
  struct sigevent own = event ? *event : (struct sigevent){.sigev_signo = SIGALRM};
  own.sigev_notify = SIGEV_THREAD_ID;
  own._sigev_un._tid = mpix_host_main_thread(self.index);
  return NEXT(timer_create)(clock, &own, timer);
}

static const int timer_signals[] = {
    [ITIMER_REAL] = SIGALRM, [ITIMER_VIRTUAL] = SIGVTALRM, [ITIMER_PROF] = SIGPROF};

/* Those of processor time count that of the thread that first uses them. */
static int interval_timer(__itimer_which_t which, timer_t* timer) {
  static timer_t timers[3];
  static bool made[3];
  if ((unsigned)which > ITIMER_PROF) return errno = EINVAL, -1;
  struct sigevent event = {.sigev_signo = timer_signals[which], .sigev_notify = SIGEV_SIGNAL};
  const clockid_t clock = which == ITIMER_REAL ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
  if (!made[which] && timer_create(clock, &event, &timers[which]) != 0) return -1;
  made[which] = true;
  *timer = timers[which];
  return 0;
}

int getitimer(__itimer_which_t which, struct itimerval* value) {
  if (forked) return NEXT(getitimer)(which, value);
  timer_t timer;
  struct itimerspec left;
  if (interval_timer(which, &timer) != 0 || timer_gettime(timer, &left) != 0) return -1;
  TIMESPEC_TO_TIMEVAL(&value->it_value, &left.it_value);
  TIMESPEC_TO_TIMEVAL(&value->it_interval, &left.it_interval);
  return 0;
}

int setitimer(__itimer_which_t which, const struct itimerval* value, struct itimerval* old) {
  if (forked) return NEXT(setitimer)(which, value, old);
  struct itimerspec wanted = {0};
  if (value) {
    TIMEVAL_TO_TIMESPEC(&value->it_value, &wanted.it_value);
    TIMEVAL_TO_TIMESPEC(&value->it_interval, &wanted.it_interval);
  }
  timer_t timer;
  if (interval_timer(which, &timer) != 0 || (old && getitimer(which, old) != 0)) return -1;
  return timer_settime(timer, 0, &wanted, NULL);
}

unsigned alarm(unsigned seconds) {
  struct itimerval value = {.it_value = {seconds, 0}}, old = {0};
  setitimer(ITIMER_REAL, &value, &old);
  const struct timeval left = old.it_value;
  return left.tv_sec + (left.tv_usec >= 500000 || (left.tv_sec == 0 && left.tv_usec > 0));
}

useconds_t ualarm(useconds_t first, useconds_t interval) {
  struct itimerval value = {{0, interval}, {0, first}}, old;
  if (setitimer(ITIMER_REAL, &value, &old) != 0) return -1;
  return old.it_value.tv_sec * 1000000 + old.it_value.tv_usec;
}
