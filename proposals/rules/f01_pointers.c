/* F1: views and own pointers are an endpoint's; the shared pointer and atomic mode span them all.
 */
#include "../file_validation.h"

enum { length = 200 };

static void check_atomic_mode(MPI_File file, int rank) {
  view_ints(file, 0, 2);
  OK(MPI_File_set_atomicity(file, 1));
  for (int round = 0; round < 10; ++round) {
    int data[length];
    for (int at = 0; at < length; ++at) data[at] = round * total + rank;
    OK(MPI_File_write_at(file, 0, data, length, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(file, 0, data, length, MPI_INT, MPI_STATUS_IGNORE));
    for (int at = 0; at < length; ++at) CHECK(data[at] == data[0]);
  }
}

static void work(int index) {
  const MPI_Comm comm = handles[index];
  const int rank = rank_in(comm);
  MPI_File file = open_file(comm);
  MPI_Offset position;
  int value = -1;
  OK(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  publish(file, comm);
  OK(MPI_File_get_position_shared(file, &position));
  CHECK(position == total * (MPI_Offset)sizeof(int));

  view_ints(file, rank, total);
  OK(MPI_File_read_all(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
  CHECK(sum_over(comm, value) == total * (total - 1) / 2);
  OK(MPI_File_seek(file, rank, MPI_SEEK_CUR));
  OK(MPI_Barrier(comm));
  OK(MPI_File_get_position(file, &position));
  CHECK(position == 1 + rank);

  check_atomic_mode(file, rank);
  OK(MPI_File_close(&file));
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_file();
  create_handles();
  on_threads(count, work);
  free_handles(count);
  delete_file();
  return end();
}
