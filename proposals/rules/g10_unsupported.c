/* G10: a call that endpoints do not support says so, even on the handle of the process's own rank.
 */
#include "../validation.h"

static void check_refusal(int code, const char* call) {
  RAISES(code, MPI_ERR_UNSUPPORTED_OPERATION);
  CHECK(mentions(code, call));
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  MPI_File file;
  for (int index = 0; index < count; ++index) {
    check_refusal(MPI_File_open(handles[index], "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                  "MPI_File_open");
  }
  OK(MPI_File_open(MPI_COMM_WORLD, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
  OK(MPI_File_close(&file));
  free_handles(count);
  return end();
}
