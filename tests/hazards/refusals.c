/* usage: refusals WHAT WHO WHEN
   The kernel refuses `copy` (process_vm_readv and writev), `reserve` (fallocate), `segment`
   (memfd_create), `thread` (the progress thread's eventfd), `descriptors` (both) or `size` (ulimit
   -f), to the `last` process or to `all`, `before` or `after` the endpoints are made. Says
   "delivered", or else the one error that all processes got. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "job.h"

static void refuse_call(long number, int error) {
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
  CHECK(syscall(number, 0, 0, 0, 0, 0, 0) == -1 && errno == error);
}

static void refuse(const char* what) {
  if (strcmp(what, "copy") == 0) {
    refuse_call(SYS_process_vm_readv, EPERM);
    refuse_call(SYS_process_vm_writev, EPERM);
  } else if (strcmp(what, "reserve") == 0) {
    refuse_call(SYS_fallocate, ENOSPC);
  } else if (strcmp(what, "segment") == 0) {
    refuse_call(SYS_memfd_create, ENOSYS);
  } else if (strcmp(what, "thread") == 0) {
    refuse_call(SYS_eventfd2, EMFILE);
  } else if (strcmp(what, "descriptors") == 0) {
    refuse_call(SYS_memfd_create, EMFILE);
    refuse_call(SYS_eventfd2, EMFILE);
  } else {
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){65536, 65536}) == 0);
  }
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  begin();
  const int chosen = strcmp(argv[2], "all") == 0 || process == processes - 1;
  const int before = strcmp(argv[3], "before") == 0;
  MPI_Comm handles[2];
  if (chosen && before) refuse(argv[1]);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int code = MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2, MPI_INFO_NULL, handles);
  if (chosen && !before) refuse(argv[1]);

  char own[MPI_MAX_ERROR_STRING] = "delivered", first[MPI_MAX_ERROR_STRING];
  int length;
  if (code == MPI_SUCCESS) {
    on_threads(2, handles, exchange);
  } else {
    MPI_Error_string(code, own, &length);
    CHECK(system("grep -qx mpix-progress /proc/$PPID/task/*/comm") == 1 << 8);
  }
  memcpy(first, own, sizeof first);
  MPI_Bcast(first, sizeof first, MPI_CHAR, 0, MPI_COMM_WORLD);
  CHECK(strcmp(first, own) == 0);
  if (process == 0) fprintf(stderr, "%s\n", own);
  return MPI_Finalize();
}
