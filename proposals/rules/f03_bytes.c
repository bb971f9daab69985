/* F3: the endpoints write an array as the processes do, though they divide it differently. */
#include <string.h>

#include "../file_validation.h"

enum { rows = 9, columns = 101, cells = rows * columns };

/* The columns are dealt to the ranks in pairs. Each cell holds its index. */
static void write_array(MPI_Comm comm, MPI_Offset displacement) {
  const int rank = rank_in(comm), size = size_of(comm);
  const int sizes[] = {rows, columns}, grid[] = {1, size};
  const int ways[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC};
  const int lengths[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
  int own[cells], owned = 0;
  for (int cell = 0; cell < cells; ++cell) {
    if (cell % columns / 2 % size == rank) own[owned++] = cell;
  }
  MPI_Datatype part;
  OK(MPI_Type_create_darray(size, rank, 2, sizes, ways, lengths, grid, MPI_ORDER_C, MPI_INT,
                            &part));
  OK(MPI_Type_commit(&part));
  MPI_File file = open_file(comm);
  OK(MPI_File_set_view(file, displacement, MPI_INT, part, "external32", MPI_INFO_NULL));
  OK(MPI_File_write_all(file, own, owned, MPI_INT, MPI_STATUS_IGNORE));
  OK(MPI_File_close(&file));
  OK(MPI_Type_free(&part));
}

static void work(int index) { write_array(handles[index], cells * sizeof(int)); }

int main(int argc, char** argv) {
  begin(argc, argv);
  create_file();
  write_array(MPI_COMM_WORLD, 0);
  create_handles();
  on_threads(count, work);
  free_handles(count);
  OK(MPI_Barrier(MPI_COMM_WORLD));
  int both[2][cells];
  FILE* stream = fopen(file_name, "rb");
  CHECK(fread(both, sizeof both, 1, stream) == 1 && fgetc(stream) == EOF && fclose(stream) == 0);
  CHECK(memcmp(both[0], both[1], sizeof both[0]) == 0 && both[0][1] != 0);
  delete_file();
  return end();
}
