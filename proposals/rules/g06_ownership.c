/* G6: types, ops, infos and keys are shared; values, names, handlers and buffers are not. */
#include <string.h>

#include "../validation.h"

static MPI_Datatype pair;
static MPI_Op keep_left;
static MPI_Info info;
static int key;

static void copy_left(void* left, void* right, int* length, MPI_Datatype* type) {
  CHECK(*type == pair);
  memcpy(right, left, 2 * sizeof(int) * *length);
}

static void talk(int index) {
  const MPI_Comm comm = MPI_COMM_TWORLD;
  const MPI_Errhandler handler = index % 2 ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL;
  char name[] = {(char)('a' + index % 26), 0}, name_found[MPI_MAX_OBJECT_NAME];
  char space[2 * sizeof(int) + MPI_BSEND_OVERHEAD];
  OK(MPI_Comm_set_attr(comm, key, &index));
  OK(MPI_Comm_set_name(comm, name));
  OK(MPI_Comm_set_errhandler(comm, handler));
  OK(MPI_Buffer_attach(space, sizeof space));

  int values[2] = {first + index, first + index + 1}, length;
  OK(MPI_Allreduce(MPI_IN_PLACE, values, 1, pair, keep_left, comm));
  CHECK(values[0] == 0 && values[1] == 1);
  OK(MPI_Bsend(values, 1, pair, (first + index + 1) % total, 0, comm));
  OK(MPI_Recv(values, 1, pair, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE));

  void* space_found;
  OK(MPI_Buffer_detach(&space_found, &length));
  OK(MPI_Comm_get_name(comm, name_found, &length));
  CHECK(space_found == space && strcmp(name, name_found) == 0);
  CHECK(attribute(comm, key) == index && has_handler(comm, handler));
  OK(MPI_Comm_delete_attr(comm, key));

  MPI_Comm duplicate;
  OK(MPI_Comm_dup_with_info(comm, info, &duplicate));
  OK(MPI_Comm_free(&duplicate));
  OK(MPI_Info_set(info, name, "set"));
}

int main(int argc, char** argv) {
  begin(argc, argv);
  OK(MPI_Type_contiguous(2, MPI_INT, &pair));
  OK(MPI_Type_commit(&pair));
  OK(MPI_Op_create(copy_left, 0, &keep_left));
  OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL));
  OK(MPI_Info_create(&info));
  create_endpoints();
  on_attached_threads(talk);
  int keys;
  OK(MPI_Info_get_nkeys(info, &keys));
  CHECK(keys == (count < 26 ? count : 26));
  OK(MPI_Info_free(&info));
  OK(MPI_Comm_free_keyval(&key));
  OK(MPI_Op_free(&keep_left));
  OK(MPI_Type_free(&pair));
  return end();
}
