/* What is a rank's own under mpix-run: its working directory, and the handler of MPI_FILE_NULL. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "tests/launcher/cases.h"

static int handler_calls;

static void count_call(MPI_File* file, int* code, ...) {
  CHECK(*file == MPI_FILE_NULL && *code != MPI_SUCCESS);
  ++handler_calls;
}

static void check_default_handlers(int own_rank) {
  if (own_rank % 2 == 1) {
    MPI_Errhandler handler;
    MPI_File_create_errhandler(count_call, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_File file = MPI_FILE_NULL;
  CHECK(MPI_File_open(MPI_COMM_WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) != 0);
  CHECK(MPI_File_delete("absent", MPI_INFO_NULL) != 0 && MPI_File_sync(file) != 0);
  CHECK(handler_calls == own_rank % 2 * 3);
}

/* The site's hints are named by the rank's own environment. */
static void name_site_hints(void) {
  FILE* list = fopen("hints", "w");
  fputs("# The first one counts.\ncb_buffer_size 4096\ncb_buffer_size 1\n", list);
  fclose(list);
  setenv("ROMIO_HINTS", "hints", 1);
}

static void check_site_hints(MPI_File file) {
  MPI_Info info;
  char value[16];
  int found = 0;
  MPI_File_get_info(file, &info);
  MPI_Info_get(info, "cb_buffer_size", sizeof value - 1, value, &found);
  CHECK(found && strcmp(value, "4096") == 0);
  MPI_Info_free(&info);
}

int main(int argc, char** argv) {
  int own_rank, value = -1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
  char folder[] = "mpix-rank-XXXXXX";
  CHECK(mkdtemp(folder) && chdir(folder) == 0);
  check_default_handlers(own_rank);

  name_site_hints();
  MPI_File file;
  const int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
  CHECK(MPI_File_open(MPI_COMM_SELF, "own", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
  check_site_hints(file);
  CHECK(MPI_File_delete("hints", MPI_INFO_NULL) == MPI_SUCCESS && chdir("..") == 0);
  MPI_Request request;
  MPI_File_iwrite_all(file, &own_rank, 1, MPI_INT, &request);
  CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_File_read_at(file, 0, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
  CHECK(value == own_rank && MPI_File_close(&file) == MPI_SUCCESS && rmdir(folder) == 0);

  /* A file that is left open, with its thread, must not keep the job from ending. */
  MPI_File_open(MPI_COMM_WORLD, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  MPI_File_iwrite_all(file, &own_rank, 1, MPI_INT, &request);
  CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  return MPI_Finalize();
}
