/* usage: mpix-run ... cases CASE
   Each rank checks what the case names. The last line of output is "CASE: N ranks are right". */
#include <err.h>
#include <error.h>
#include <mpix/endpoints.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "cases.h"

int rank = -1, size;
static char** arguments;

int rank_in(MPI_Comm comm) {
  int result = -1;
  MPI_Comm_rank(comm, &result);
  return result;
}

int sum_over(MPI_Comm comm, int value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
  return value;
}

int class_of(int code) {
  MPI_Error_class(code, &code);
  return code;
}

static int answer(int (*query)(int*)) {
  int flag = -1;
  query(&flag);
  return flag;
}

static void globals(void) {
  static int calls;
  ++calls;
  arguments[0][0] = (char)('a' + rank % 26);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(calls == 1 && rank == rank_in(MPI_COMM_WORLD) && arguments[0][0] == 'a' + rank % 26);
  CHECK(sum_over(MPI_COMM_WORLD, rank) == size * (size - 1) / 2);
  CHECK(sum_over(MPI_COMM_SELF, rank) == rank);
  char name[MPI_MAX_OBJECT_NAME];
  int length = 0, found = 0, *tag_bound = NULL;
  MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
  CHECK(strcmp(name, "MPI_COMM_WORLD") == 0);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &tag_bound, &found);
  CHECK(found && *tag_bound >= 32767);
}

static void stack(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  const size_t bytes = limit.rlim_cur == RLIM_INFINITY ? 64 << 20 : limit.rlim_cur - (256 << 10);
  volatile char frame[bytes];
  for (size_t offset = bytes; offset >= 4096; offset -= 4096) frame[offset - 1] = 1;
  CHECK(frame[bytes - 1] == 1);
}

static int in_c11_thread(void* unused) {
  (void)unused;
  return rank_in(MPI_COMM_WORLD) == rank && !answer(MPI_Is_thread_main);
}

static void* in_posix_thread(void* right) {
  thrd_t grandchild;
  thrd_create(&grandchild, in_c11_thread, NULL);
  thrd_join(grandchild, right);
  return NULL;
}

static void threads(void) {
  int right = 0;
  pthread_t child;
  pthread_create(&child, NULL, in_posix_thread, &right);
  pthread_join(child, NULL);
  CHECK(right && answer(MPI_Is_thread_main));
  int barriers = 0;
#pragma omp parallel num_threads(3)
  {
    CHECK(rank_in(MPI_COMM_WORLD) == rank);
#pragma omp critical
    barriers += sum_over(MPI_COMM_WORLD, 1) == size;
  }
  CHECK(barriers == 3);
}

static int rank_in_union(MPI_Comm first, MPI_Comm second) {
  MPI_Group groups[3];
  MPI_Comm_group(first, &groups[0]);
  MPI_Comm_group(second, &groups[1]);
  MPI_Group_union(groups[0], groups[1], &groups[2]);
  int found = -1;
  MPI_Group_rank(groups[2], &found);
  for (int index = 0; index < 3; ++index) MPI_Group_free(&groups[index]);
  return found;
}

static void models(void) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPIX_Endpoint endpoint;
  CHECK(class_of(MPIX_Endpoint_create(1, &endpoint)) == MPIX_ERR_ENDPOINTS);
  MPI_Comm handles[2], shared;
  CHECK(MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2, MPI_INFO_NULL, handles) == MPI_SUCCESS);
  CHECK(MPIX_Threadcomm_init(MPI_COMM_WORLD, 2, &shared) == MPI_SUCCESS);
#pragma omp parallel num_threads(2)
  {
    const int thread = omp_get_thread_num();
    CHECK(rank_in(handles[thread]) == 2 * rank + thread);
    CHECK(sum_over(handles[thread], 1) == 2 * size);
    CHECK(rank_in_union(MPI_COMM_WORLD, handles[thread]) == thread * size + rank);
    MPI_Comm_free(&handles[thread]);
    MPIX_Threadcomm_start(shared);
    CHECK(rank_in(shared) == 2 * rank + thread && sum_over(shared, 1) == 2 * size);
    MPIX_Threadcomm_finish(shared);
  }
  MPIX_Threadcomm_free(&shared);
}

static int errors_seen;

static void count_error(MPI_Comm* comm, int* code, ...) {
  CHECK(*comm == MPI_COMM_WORLD || *comm == MPI_COMM_SELF);
  CHECK(rank_in(MPI_COMM_WORLD) == rank && *code != MPI_SUCCESS);
  ++errors_seen;
}

/* Only odd ranks err, so the even ones keep the fatal handler. */
static void errors(void) {
  if (rank % 2 == 0) return;
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(count_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  MPI_Errhandler_free(&handler);
  MPI_Datatype type;
  CHECK(class_of(MPI_Type_contiguous(-1, MPI_INT, &type)) == MPI_ERR_COUNT);
  CHECK(class_of(MPI_Barrier(MPI_COMM_NULL)) == MPI_ERR_COMM);
  CHECK(class_of(MPI_Send(&rank, 1, MPI_INT, size, 0, MPI_COMM_WORLD)) == MPI_ERR_RANK);
  CHECK(class_of(MPI_Init(NULL, NULL)) == MPI_ERR_OTHER);
  CHECK(errors_seen == 4);
}

static int deletions;

static int delete_from_self(MPI_Comm comm, int key, void* value, void* extra) {
  (void)key, (void)extra;
  CHECK(comm == MPI_COMM_SELF && value == &rank && !answer(MPI_Finalized));
  deletions += sum_over(MPI_COMM_WORLD, 1) == size;
  return MPI_SUCCESS;
}

static void finalize_at_exit(void) {
  MPI_Finalize();
  CHECK(deletions == 1 && answer(MPI_Finalized) && answer(MPI_Initialized));
}

static void report(void) {
  const int ranks = sum_over(MPI_COMM_WORLD, 1);
  if (rank == 0) printf("%s: %d ranks are right\n", arguments[1], ranks);
}

static void exit_handlers(void) {
  int key;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_from_self, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, &rank);
  MPI_Comm_free_keyval(&key);
  atexit(finalize_at_exit);
  report();
  exit(0);
}

static int finalizes_late;

__attribute__((destructor)) static void finalize_in_destructor(void) {
  if (finalizes_late) MPI_Finalize();
}

static void destructor(void) {
  finalizes_late = 1;
  report();
  exit(0);
}

static pid_t parent;
static int has_forked;

static void run_only_for_own_rank(void) { CHECK(getpid() == parent || has_forked); }

/* The ranks take turns, so that each child has ranks beside it that have not forked. */
static void forked_child(void) {
  parent = getpid();
  atexit(run_only_for_own_rank);
  for (int turn = 0; turn < size; ++turn) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (turn != rank) continue;
    has_forked = 1;
    const pid_t child = fork();
    if (child == 0) exit(7);
    int status = 0;
    waitpid(child, &status, 0);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
  }
}

static void start_detached(void* (*routine)(void*)) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, routine, NULL) == 0);
  pthread_detach(thread);
}

static void* speak_late(void* unused) {
  usleep(200000);
  if (rank == 0) puts("the last thread was heard");
  return unused;
}

static void last_thread(void) {
  MPI_Finalize();
  start_detached(speak_late);
  pthread_exit(NULL);
}

static atomic_int destroyed;
static int wire[2]; /* ranks 0 and 1 share their descriptors */

static void destroy(void) {
  destroyed = 1;
  if (rank == 1) puts("the handlers ran");
}

static void* use_objects(void* unused) {
  usleep(200000);
  CHECK(!destroyed && write(wire[1], "", 1) == 1);
  return unused;
}

/* The threads of ranks that have ended run on while rank 0 does. */
static void lingering_threads(void) {
  atexit(destroy);
  CHECK(rank != 0 || pipe(wire) == 0);
  MPI_Bcast(wire, 2, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Finalize();
  if (rank == 1) start_detached(use_objects);
  char word = 0;
  CHECK(rank != 0 || read(wire[0], &word, 1) == 1);
  exit(0);
}

/* Holds the stream as a thread does that waits for input. */
static void* read_for_ever(void* unused) {
  flockfile(stdin);
  while (!unused) pause();
  return unused;
}

static void reader(void) {
  if (rank == 0) start_detached(read_for_ever);
  while (rank == 0 && ftrylockfile(stdin) == 0) funlockfile(stdin);
  MPI_Barrier(MPI_COMM_WORLD);
}

/* Rank 0 is the last to speak, well after the others have left in their several ways. */
static void leave_early(int status) {
  MPI_Finalize();
  if (rank == 1) error(status, 0, "rank %d leaves", rank), exit(0);
  if (rank == 2) pthread_exit(NULL);
  if (rank != 0) errx(0, "nothing is left to do");
  usleep(200000);
  puts("the last rank was heard");
  exit(0);
}

static void say_status(int status, void* unused) {
  if (rank == 0 && !unused) printf("the handler saw status %d\n", status);
}

/* Ranks that leave at once after MPI_Finalize do not take rank 0 with them. */
static void immediate_exit(void) {
  on_exit(say_status, NULL);
  MPI_Finalize();
  if (rank != 0) _exit(0);
  usleep(200000);
  exit(4);
}

static void early_exit(void) { leave_early(0); }
static void late_failure(void) { leave_early(5); }

/* In these the other ranks wait for rank 1, in `report`. */
static void failure(void) {
  if (rank == 1) exit(6);
}
static void failure_beside_reader(void) {
  reader();
  failure();
}
static void aborted(void) {
  atexit(finalize_at_exit);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Abort(MPI_COMM_WORLD, 42);
}
static void no_finalize(void) {
  if (rank == 1) exit(0);
}

/* MPI_Finalize must not pass for the barrier. */
static void skipped_barrier(void) {
  if (rank != 1) MPI_Barrier(MPI_COMM_WORLD);
  CHECK(rank == 1);
  exit(MPI_Finalize());
}

static const struct Case life_cases[] = {CASE(globals),         CASE(stack),
                                         CASE(threads),         CASE(models),
                                         CASE(errors),          CASE(early_exit),
                                         CASE(immediate_exit),  CASE(exit_handlers),
                                         CASE(late_failure),    CASE(forked_child),
                                         CASE(failure),         CASE(aborted),
                                         CASE(no_finalize),     CASE(destructor),
                                         CASE(last_thread),     CASE(lingering_threads),
                                         CASE(reader),          CASE(failure_beside_reader),
                                         CASE(skipped_barrier), {0}};

int main(int argc, char** argv) {
  CHECK(argc == 2 && argv[2] == NULL && !answer(MPI_Initialized) && !answer(MPI_Finalized));
  if (strcmp(argv[1], "no_init") == 0) return 0;
#if MPI_VERSION >= 4
  if (strcmp(argv[1], "only_session") == 0) return use_only_session(1);
  if (strcmp(argv[1], "open_session") == 0) return use_only_session(0);
#endif
  arguments = argv;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  CHECK(provided == MPI_THREAD_MULTIPLE && answer(MPI_Initialized));
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const struct Case* lists[] = {life_cases,   mpi_state_cases, process_state_cases,
                                signal_cases, library_cases,   object_cases,
                                NULL};
  for (size_t list = 0; lists[list] != NULL; ++list) {
    for (const struct Case* each = lists[list]; each->name != NULL; ++each) {
      if (strcmp(argv[1], each->name) != 0) continue;
      each->run();
      report();
    }
  }
  return MPI_Finalize();
}
