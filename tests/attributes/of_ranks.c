/* Under mpix-run: what a rank puts on a datatype is its own, and callbacks run as that rank.
   The argument names a case. It needs two ranks or more in one process. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition)

static int rank;
static int rank_in_callback = -1;

static void check(int holds, const char* text) {
  if (holds) return;
  fprintf(stderr, "rank %d: failed: %s\n", rank, text);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static int note_rank(MPI_Datatype type, int keyval, void* value, void* state) {
  (void)type, (void)keyval, (void)state;
  return MPI_Comm_rank(MPI_COMM_WORLD, value);
}

static void predefined(void) {
  int keyval, found, length;
  int* value;
  char own[MPI_MAX_OBJECT_NAME], name[MPI_MAX_OBJECT_NAME];
  MPI_Type_create_keyval(MPI_TYPE_DUP_FN, note_rank, &keyval, NULL);
  /* The ranks of a process can even use one keyval. */
  MPI_Bcast(&keyval, 1, MPI_INT, 0, MPI_COMM_WORLD);
  snprintf(own, sizeof own, "of rank %d", rank);
  const MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE_INT};
  for (int i = 0; i < 2; ++i) {
    MPI_Type_set_attr(types[i], keyval, &rank_in_callback);
    if (rank != 0) MPI_Type_set_name(types[i], own);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Type_get_name(types[i], name, &length);
    CHECK(rank == 0 ? strncmp(name, "MPI_", 4) == 0 : strcmp(name, own) == 0);
    MPI_Datatype duplicate;
    MPI_Type_dup(types[i], &duplicate);
    MPI_Type_get_attr(duplicate, keyval, &value, &found);
    CHECK(found && value == &rank_in_callback);
    MPI_Type_free(&duplicate);
    CHECK(rank_in_callback == rank);
    rank_in_callback = -1;
  }
  /* MPI_Finalize deletes the attributes that are left. */
}

/* Rank 1 frees a type that a receive still holds, and rank 0 is the next to make one. */
static void deferred(void) {
  int keyval, data[2] = {0};
  MPI_Datatype type;
  if (rank == 1) {
    MPI_Request request;
    MPI_Type_vector(2, 1, -1, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, note_rank, &keyval, NULL);
    MPI_Type_set_attr(type, keyval, &rank_in_callback);
    MPI_Irecv(&data[1], 1, type, 0, 0, MPI_COMM_SELF, &request);
    MPI_Type_free(&type);
    MPI_Send((int[]){1, 2}, 2, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_free(&type);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 1) rank_in_callback = rank;
}

/* The compiler makes this call a jump, so its return address lies in the base. */
static void tail_calling_op(void* left, void* right, int* count, MPI_Datatype* type) {
  (void)left, (void)right, (void)count, (void)type;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_in_callback);
}

static void tail_call(void) {
  int left = 0, right = 0;
  MPI_Op op;
  MPI_Op_create(tail_calling_op, 1, &op);
  MPI_Reduce_local(&left, &right, 1, MPI_INT, op);
  MPI_Op_free(&op);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (strcmp(argv[1], "predefined") == 0) predefined();
  if (strcmp(argv[1], "deferred") == 0) deferred();
  if (strcmp(argv[1], "tail-call") == 0) tail_call();
  MPI_Finalize();
  if (rank_in_callback == rank) return EXIT_SUCCESS;
  fprintf(stderr, "rank %d: its callback ran as rank %d\n", rank, rank_in_callback);
  return EXIT_FAILURE;
}
