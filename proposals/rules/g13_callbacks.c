/* G13: an op runs as the rank that it runs for, with that rank's stack, on whichever thread. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../validation.h"

enum { stack_bytes = 24 << 20, work_bytes = 20 << 20, page = 4096 };

static atomic_int calls[most_endpoints];

static void add(void* in, void* inout, int* length, MPI_Datatype* type) {
  volatile char work[work_bytes];
  for (int at = work_bytes - 1; at >= 0; at -= page) work[at] = 1;
  CHECK(work[work_bytes - 1] == 1 && *type == MPI_INT && *length == 1);
  const int index = rank_in(MPI_COMM_PROCESS);
  CHECK(rank_in(MPI_COMM_TWORLD) == first + index);
  char name[MPI_MAX_OBJECT_NAME];
  int letters = 0;
  OK(MPI_Comm_get_name(MPI_COMM_SELF, name, &letters));
  CHECK(letters == 1 && name[0] == 'a' + index);
  *(int*)inout += *(int*)in;
  ++calls[index];
}

static void body(int index) {
  MPI_Op op;
  MPI_Request request;
  int one = 1, sum = 0;
  OK(MPI_Comm_set_name(MPI_COMM_SELF, (char[]){(char)('a' + index), 0}));
  OK(MPI_Op_create(add, 1, &op));
  /* The first endpoint starts early and stays away, so other threads advance its collective. */
  if (index != 0) usleep(20000);
  OK(MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, MPI_COMM_PROCESS, &request));
  /* Only without the thread transport may it be that the op never runs for an endpoint. */
  for (int naps = 0; naps < 200 && calls[index] == 0; ++naps) usleep(1000);
  OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  CHECK(sum == count);
  OK(MPI_Op_free(&op));
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_endpoints();
  /* The library's own thread has started by now, with a smaller stack than the ranks get. */
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  CHECK(pthread_setattr_default_np(&attributes) == 0);
  pthread_attr_destroy(&attributes);
  on_attached_threads(body);
  return end();
}
