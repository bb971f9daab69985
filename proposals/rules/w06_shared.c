/* W6: the endpoints of a node load and store in one array, whichever processes they are in. */
#include "../window_validation.h"

static void work(int index) {
  MPI_Comm node;
  int *own, *all, unit;
  MPI_Aint bytes;
  OK(MPI_Comm_split_type(handles[index], MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
  OK(MPI_Win_allocate_shared(sizeof *own, 1, MPI_INFO_NULL, node, &own, &windows[index]));
  OK(MPI_Win_shared_query(windows[index], 0, &bytes, &unit, &all));
  *own = rank_in(node) + 1;
  OK(MPI_Win_fence(0, windows[index]));
  for (int rank = 0; rank < size_of(node); ++rank) CHECK(all[rank] == rank + 1);
  free_window(index);
  OK(MPI_Comm_free(&node));
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  on_threads(count, work);
  free_handles(count);
  return end();
}
