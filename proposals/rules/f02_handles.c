/* F2: a file outlives its communicator, any thread may use it, and its errors return. */
#include "../file_validation.h"

static MPI_File files[most_endpoints];

static void open_own(int index) {
  OK(MPI_Comm_set_errhandler(handles[index], MPI_ERRORS_ARE_FATAL));
  RAISES(
      MPI_File_open(handles[index], "/no/such/file", MPI_MODE_RDONLY, MPI_INFO_NULL, &files[index]),
      MPI_ERR_NO_SUCH_FILE);
  files[index] = open_file(handles[index]);
}

static void use_another(int thread) {
  const int index = (thread + 1) % count, rank = first + index;
  int value = -1;
  OK(MPI_File_write_ordered(files[index], &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  OK(MPI_File_read_at(files[index], rank * sizeof(int), &value, 1, MPI_INT, MPI_STATUS_IGNORE));
  CHECK(value == rank);
  RAISES(MPI_File_seek(files[index], -1, MPI_SEEK_SET), MPI_ERR_ARG);
  OK(MPI_File_close(&files[index]));
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_file();
  create_handles();
  on_threads(count, open_own);
  free_handles(count);
  on_threads(count, use_another);
  delete_file();
  return end();
}
