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
  MPI_Comm made;
  for (int index = 0; index < count; ++index) {
    check_refusal(MPI_Comm_accept("", MPI_INFO_NULL, 0, handles[index], &made), "MPI_Comm_accept");
    check_refusal(MPI_Comm_connect("", MPI_INFO_NULL, 0, handles[index], &made),
                  "MPI_Comm_connect");
  }
  free_handles(count);
  return end();
}
