/* The rank's processor time, and calendar times in its own time zone. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

#include "mpix/tools/launcher/libc/libc.h"

enum { billion = 1000000000 };

int clock_gettime(clockid_t clock, struct timespec* time) {
  if (clock != CLOCK_PROCESS_CPUTIME_ID || forked) return NEXT(clock_gettime)(clock, time);
  const struct MpixTimes used = mpix_host_times(self.index);
  const int64_t total = used.user + used.system;
  *time = (struct timespec){total / billion, total % billion};
  return 0;
}

clock_t clock(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * CLOCKS_PER_SEC + time.tv_nsec / (billion / CLOCKS_PER_SEC);
}

static struct timeval as_timeval(int64_t nanoseconds) {
  return (struct timeval){nanoseconds / billion, nanoseconds % billion / 1000};
}

int getrusage(__rusage_who_t who, struct rusage* usage) {
  const int result = NEXT(getrusage)(who, usage);
  if (result != 0 || who != RUSAGE_SELF || forked) return result;
  const struct MpixTimes used = mpix_host_times(self.index);
  usage->ru_utime = as_timeval(used.user);
  usage->ru_stime = as_timeval(used.system);
  return 0;
}

clock_t times(struct tms* ticks) {
  const clock_t now = NEXT(times)(ticks);
  if (!ticks || forked) return now;
  const struct MpixTimes used = mpix_host_times(self.index);
  const long tick = billion / sysconf(_SC_CLK_TCK);
  ticks->tms_utime = used.user / tick;
  ticks->tms_stime = used.system / tick;
  return now;
}

/* The C library has one zone, which it reads from the process's TZ. Ranks take turns with it. */
static void lock_zone(bool reread) {
  mpix_host_lock();
  const char *own = getenv("TZ"), *current = NEXT(getenv)("TZ");
  const bool differs = own && current ? strcmp(own, current) != 0 : own != current;
  if (differs) (void)(own ? NEXT(setenv)("TZ", own, 1) : NEXT(unsetenv)("TZ"));
  if (differs || reread) NEXT(tzset)();
}

void tzset(void) {
  lock_zone(true);
  mpix_host_unlock();
}

#define IN_OWN_ZONE(call)                 \
  {                                       \
    lock_zone(false);                     \
    const __typeof__(call) result = call; \
    mpix_host_unlock();                   \
    return result;                        \
  }

struct tm* localtime_r(const time_t* time, struct tm* parts)
    IN_OWN_ZONE(NEXT(localtime_r)(time, parts));
char* ctime_r(const time_t* time, char* text) IN_OWN_ZONE(NEXT(ctime_r)(time, text));
time_t mktime(struct tm* parts) IN_OWN_ZONE(NEXT(mktime)(parts));
ALIAS(timelocal, mktime);

static struct tm last_parts;
static char last_text[128];

struct tm* localtime(const time_t* time) {
  return localtime_r(time, &last_parts);
}
struct tm* gmtime(const time_t* time) {
  return gmtime_r(time, &last_parts);
}
char* ctime(const time_t* time) { return ctime_r(time, last_text); }
char* asctime(const struct tm* parts) { return asctime_r(parts, last_text); }
