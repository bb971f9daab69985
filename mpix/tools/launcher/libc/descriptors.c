/* Descriptors 0, 1 and 2. The kernel has one table for the process, so the rank's three are only
   names for entries of that table, and every call that takes a descriptor translates them. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

#include "mpix/tools/launcher/libc/libc.h"

enum { standard = 3, closed = -1 };

static _Atomic int reals[standard];

static bool is_standard(int descriptor) { return descriptor >= 0 && descriptor < standard; }

int real_descriptor(int descriptor) {
  return is_standard(descriptor) && !forked ? reals[descriptor] : descriptor;
}

/* Whether other ranks write to it too. */
static bool is_common_output(int real) {
  return (real == STDOUT_FILENO || real == STDERR_FILENO) && !forked;
}

void begin_descriptors(void) {
  reals[STDIN_FILENO] = self.input;
  reals[STDOUT_FILENO] = STDOUT_FILENO;
  reals[STDERR_FILENO] = STDERR_FILENO;
}

/* Takes over `real`. */
static int replace(int descriptor, int real) {
  const int old = atomic_exchange(&reals[descriptor], real);
  if (descriptor == STDIN_FILENO) follow_input(real);
  if (old >= standard && old != self.input) NEXT(close)(old);
  return descriptor;
}

static bool same_file(int one, int other) {
  struct stat first, second;
  return NEXT(fstat)(one, &first) == 0 && NEXT(fstat)(other, &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int redirect(int real, int descriptor) {
  if (is_standard(real)) return replace(descriptor, real);
  /* A rank that restores its output from a saved copy writes whole lines again. */
  if (descriptor != STDIN_FILENO && same_file(real, descriptor))
    return replace(descriptor, descriptor);
  const int copy = NEXT(fcntl)(real, F_DUPFD_CLOEXEC, standard);
  return copy < 0 ? -1 : replace(descriptor, copy);
}

int lowest_descriptor(int fresh) {
  for (int descriptor = 0; descriptor < standard && fresh >= 0; ++descriptor) {
    if (real_descriptor(descriptor) != closed) continue;
    const int result = redirect(fresh, descriptor);
    NEXT(close)(fresh);
    return result;
  }
  return fresh;
}

/* Those that stand for another of the three go first, while that one is still the process's. */
static int hand_down(int (*step)(void* context, int real, int descriptor), void* context) {
  for (int turn = 0; turn < 2 * standard; ++turn) {
    const int descriptor = turn % standard, real = real_descriptor(descriptor);
    if (real == descriptor || is_standard(real) != (turn < standard)) continue;
    const int error = step(context, real, descriptor);
    if (error != 0) return error;
  }
  return 0;
}

static int take_now(void* unused, int real, int descriptor) {
  (void)unused;
  (void)(real == closed ? NEXT(close)(descriptor) : NEXT(dup2)(real, descriptor));
  return 0;
}

static int take_later(void* actions, int real, int descriptor) {
  return real == closed ? posix_spawn_file_actions_addclose(actions, descriptor)
                        : posix_spawn_file_actions_adddup2(actions, real, descriptor);
}

void adopt_descriptors(void) {
  hand_down(take_now, NULL);
  follow_input(STDIN_FILENO);
}

int pass_descriptors(posix_spawn_file_actions_t* actions) { return hand_down(take_later, actions); }

int dup(int from) { return lowest_descriptor(NEXT(dup)(real_descriptor(from))); }

int dup2(int from, int to) {
  if (!is_standard(to) || forked) return NEXT(dup2)(real_descriptor(from), to);
  return redirect(real_descriptor(from), to);
}

int dup3(int from, int to, int flags) {
  if (!is_standard(to) || forked) return NEXT(dup3)(real_descriptor(from), to, flags);
  return from == to ? (errno = EINVAL, -1) : dup2(from, to);
}

int close(int descriptor) {
  note_close(descriptor);
  if (!is_standard(descriptor) || forked) return NEXT(close)(descriptor);
  if (reals[descriptor] == closed) return errno = EBADF, -1;
  replace(descriptor, closed);
  return 0;
}

ssize_t read(int descriptor, void* bytes, size_t count) {
  return note_read(descriptor, bytes, NEXT(read)(real_descriptor(descriptor), bytes, count));
}

ssize_t __read_chk(int descriptor, void* bytes, size_t count, size_t room) {
  return note_read(descriptor, bytes,
                   NEXT(__read_chk)(real_descriptor(descriptor), bytes, count, room));
}

ssize_t write(int descriptor, const void* bytes, size_t count) {
  const int real = real_descriptor(descriptor);
  return is_common_output(real) ? mpix_host_write(self.index, real, bytes, count)
                                : NEXT(write)(real, bytes, count);
}

ssize_t writev(int descriptor, const struct iovec* parts, int count) {
  const int real = real_descriptor(descriptor);
  if (!is_common_output(real)) return NEXT(writev)(real, parts, count);
  ssize_t total = 0;
  for (int index = 0; index < count; ++index) {
    if (write(descriptor, parts[index].iov_base, parts[index].iov_len) < 0) return -1;
    total += (ssize_t)parts[index].iov_len;
  }
  return total;
}

/* The common output looks like the pipe that mpiexec gives a process, even where it is a file.
   Otherwise Fortran's run-time would buffer it, and seek in it. */
static int disguise(int real, int result, struct stat* status) {
  if (result == 0 && is_common_output(real) && S_ISREG(status->st_mode)) {
    status->st_mode = (status->st_mode & ~S_IFMT) | S_IFIFO;
    status->st_size = 0;
  }
  return result;
}

int fstat(int descriptor, struct stat* status) {
  const int real = real_descriptor(descriptor);
  return disguise(real, NEXT(fstat)(real, status), status);
}
ALIAS(fstat64, fstat);

/* What fstat is called in libraries that were built for glibc before 2.33. */
int __fxstat(int version, int descriptor, struct stat* status) {
  (void)version;
  return fstat(descriptor, status);
}
ALIAS(__fxstat64, __fxstat);

off_t lseek(int descriptor, off_t offset, int whence) {
  const int real = real_descriptor(descriptor);
  return is_common_output(real) ? (errno = ESPIPE, -1) : NEXT(lseek)(real, offset, whence);
}
ALIAS(lseek64, lseek);

int ftruncate(int descriptor, off_t length) {
  const int real = real_descriptor(descriptor);
  return is_common_output(real) ? (errno = EINVAL, -1) : NEXT(ftruncate)(real, length);
}
ALIAS(ftruncate64, ftruncate);

/* A classic lock belongs to the process, so it would not keep another rank out. */
static int lock_description(int real, int command, struct flock* given) {
  struct flock lock = *given;
  lock.l_pid = 0;
  const int result = NEXT(fcntl)(real, command, &lock);
  if (result == 0 && command == F_OFD_GETLK) *given = lock;
  return result;
}

int fcntl(int descriptor, int command, ...) {
  LAST_ARGUMENT(void*, argument, command);
  const int real = real_descriptor(descriptor);
  switch (command) {
    case F_GETLK: return lock_description(real, F_OFD_GETLK, argument);
    case F_SETLK: return lock_description(real, F_OFD_SETLK, argument);
    case F_SETLKW: return lock_description(real, F_OFD_SETLKW, argument);
    default: return NEXT(fcntl)(real, command, argument);
  }
}
ALIAS(fcntl64, fcntl);

int lockf(int descriptor, int command, off_t length) {
  struct flock lock = {
      .l_type = command == F_ULOCK ? F_UNLCK : F_WRLCK, .l_whence = SEEK_CUR, .l_len = length};
  if (command != F_TEST) return fcntl(descriptor, command == F_LOCK ? F_SETLKW : F_SETLK, &lock);
  if (fcntl(descriptor, F_GETLK, &lock) != 0) return -1;
  return lock.l_type == F_UNLCK ? 0 : (errno = EACCES, -1);
}
ALIAS(lockf64, lockf);

int ioctl(int descriptor, unsigned long request, ...) {
  LAST_ARGUMENT(void*, argument, request);
  return NEXT(ioctl)(real_descriptor(descriptor), request, argument);
}

int poll(struct pollfd* watched, nfds_t count, int timeout) {
  bool differs = false;
  for (nfds_t i = 0; i < count; ++i) differs |= real_descriptor(watched[i].fd) != watched[i].fd;
  if (!differs) return NEXT(poll)(watched, count, timeout);
  struct pollfd real[count];
  for (nfds_t i = 0; i < count; ++i)
    real[i] = (struct pollfd){real_descriptor(watched[i].fd), watched[i].events, 0};
  const int result = NEXT(poll)(real, count, timeout);
  for (nfds_t i = 0; i < count; ++i) watched[i].revents = real[i].revents;
  return result;
}

#define TRANSLATED(Result, name, parameters, ...) \
  Result name parameters { return NEXT(name)(real_descriptor(descriptor), ##__VA_ARGS__); }

TRANSLATED(ssize_t, readv, (int descriptor, const struct iovec* parts, int count), parts, count)
TRANSLATED(ssize_t, pread, (int descriptor, void* bytes, size_t count, off_t at), bytes, count, at)
TRANSLATED(ssize_t, pwrite, (int descriptor, const void* bytes, size_t count, off_t at), bytes,
           count, at)
TRANSLATED(int, fsync, (int descriptor))
TRANSLATED(int, fdatasync, (int descriptor))
TRANSLATED(int, isatty, (int descriptor))
TRANSLATED(int, ttyname_r, (int descriptor, char* name, size_t room), name, room)
TRANSLATED(int, tcgetattr, (int descriptor, struct termios* settings), settings)
ALIAS(pread64, pread);
ALIAS(pwrite64, pwrite);
