/* The delete callbacks that MPI_Finalize runs on the base's MPI_COMM_SELF and MPI_COMM_WORLD run
   as the process, in the standard's order, while endpoints still make progress. */
#include <mpix/endpoints.h>
#include <stdio.h>
#include <string.h>

static MPI_Comm handle;
static char order[8];

static int note(MPI_Comm comm, int keyval, void* value, void* state) {
  (void)comm, (void)keyval, (void)state;
  order[strlen(order)] = *(const char*)value;
  return MPI_SUCCESS;
}

/* Process 0 is inside the base while its endpoint must answer a synchronous send. */
static int communicate(MPI_Comm comm, int keyval, void* value, void* state) {
  int rank = 0;
  MPI_Comm_rank(handle, &rank);
  if (rank == 0) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(NULL, 0, MPI_INT, 1, 0, handle, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Ssend(NULL, 0, MPI_INT, 0, 0, handle);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  return note(comm, keyval, value, state);
}

static int free_handle(MPI_Comm comm, int keyval, void* value, void* state) {
  MPI_Comm_free(&handle);
  return note(comm, keyval, value, state);
}

static int keyval_for(MPI_Comm_delete_attr_function* callback) {
  int keyval = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, callback, &keyval, NULL);
  return keyval;
}

static void at_finalize(MPI_Comm comm, MPI_Comm_delete_attr_function* callback, char* letter) {
  int keyval = keyval_for(callback);
  MPI_Comm_set_attr(comm, keyval, letter);
  MPI_Comm_free_keyval(&keyval);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int replaced = keyval_for(note), deleted = keyval_for(note);
  MPI_Comm_set_attr(MPI_COMM_SELF, replaced, "a");
  MPI_Comm_set_attr(MPI_COMM_SELF, deleted, "b");
  at_finalize(MPI_COMM_SELF, communicate, "c");
  MPI_Comm_set_attr(MPI_COMM_SELF, replaced, "d");
  MPI_Comm_delete_attr(MPI_COMM_SELF, deleted);
  MPI_Comm_free_keyval(&replaced);
  MPI_Comm_free_keyval(&deleted);
  at_finalize(MPI_COMM_WORLD, free_handle, "f");

  MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 1, MPI_INFO_NULL, &handle);
  MPIX_Endpoint endpoints[2];
  MPIX_Endpoint_create(2, endpoints);
  MPIX_Thread_attach(endpoints[argc > 1 ? 1 : 0]);
  if (argc > 1) at_finalize(MPI_COMM_SELF, note, "e");
  MPI_Finalize();
  if (strcmp(order, argc > 1 ? "abcdef" : "abcdf") == 0) return 0;
  fprintf(stderr, "the callbacks ran in the order %s\n", order);
  return 1;
}
