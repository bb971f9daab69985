/* The calls on paths whose meaning depends on the process. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpix/tools/launcher/libc/libc.h"

typedef char Name[32];

/* Follows the names of the standard streams to where the rank has redirected them. */
static const char* translate(const char* path, Name room) {
  static const char* const names[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
  for (int descriptor = 0; descriptor < 3; ++descriptor) {
    if (real_descriptor(descriptor) == descriptor || !path || strcmp(path, names[descriptor]) != 0)
      continue;
    snprintf(room, sizeof(Name), "/dev/fd/%d", real_descriptor(descriptor));
    return room;
  }
  return path;
}

static _Atomic pid_t told_id;

pid_t getpid(void) {
  told_id = NEXT(getpid)();
  return told_id;
}

/* Ranks have one process id, so a file that each names after it is one file. */
static void check_name(int descriptor, const char* path) {
  if (told_id == 0 || descriptor < 0 || forked) return;
  Name id;
  snprintf(id, sizeof id, "%d", told_id);
  struct stat file;
  if (strstr(basename(path), id) && fstat(descriptor, &file) == 0)
    mpix_host_claim_file(self.index, file.st_dev, file.st_ino, path);
}

int openat(int directory, const char* path, int flags, ...) {
  LAST_ARGUMENT(mode_t, mode, flags);
  Name room;
  const int descriptor = NEXT(openat)(directory, translate(path, room), flags, mode);
  if (flags & O_CREAT) check_name(descriptor, path);
  return lowest_descriptor(descriptor);
}
ALIAS(openat64, openat);

int open(const char* path, int flags, ...) {
  LAST_ARGUMENT(mode_t, mode, flags);
  return openat(AT_FDCWD, path, flags, mode);
}
ALIAS(open64, open);

int creat(const char* path, mode_t mode) { return open(path, O_CREAT | O_WRONLY | O_TRUNC, mode); }
ALIAS(creat64, creat);

FILE* fopen(const char* path, const char* mode) {
  Name room;
  FILE* stream = NEXT(fopen)(translate(path, room), mode);
  if (stream && mode[0] != 'r') check_name(fileno(stream), path);
  return stream;
}
ALIAS(fopen64, fopen);

static bool names_program(const char* path) {
  Name by_id;
  snprintf(by_id, sizeof by_id, "/proc/%d/exe", NEXT(getpid)());
  return path && (strcmp(path, "/proc/self/exe") == 0 || strcmp(path, by_id) == 0);
}

ssize_t readlink(const char* path, char* target, size_t room) {
  if (!names_program(path)) return NEXT(readlink)(path, target, room);
  const size_t length = strnlen(self.program, room);
  memcpy(target, self.program, length);
  return (ssize_t)length;
}

char* realpath(const char* path, char* result) {
  return NEXT(realpath)(names_program(path) ? self.program : path, result);
}

ssize_t __readlink_chk(const char* path, char* target, size_t room, size_t size) {
  return readlink(path, target, room < size ? room : size);
}

char* __realpath_chk(const char* path, char* result, size_t size) {
  return NEXT(__realpath_chk)(names_program(path) ? self.program : path, result, size);
}

static void check_move(int directory, const char* path) {
  struct stat here, there;
  if (!self.shares_directory || forked || fstatat(directory, path, &there, 0) != 0 ||
      (stat(".", &here) == 0 && here.st_dev == there.st_dev && here.st_ino == there.st_ino))
    return;
  mpix_host_refuse(
      "changes its working directory, but this system refuses unshare(CLONE_FS), so the other "
      "ranks would move too. Allow that call, or start the job in that directory");
}

int chdir(const char* path) {
  check_move(AT_FDCWD, path);
  return NEXT(chdir)(path);
}

int fchdir(int directory) {
  check_move(directory, ".");
  return NEXT(fchdir)(directory);
}
