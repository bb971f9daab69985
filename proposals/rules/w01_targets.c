/* W1: each endpoint makes its own calls, and is a target of its own. */
#include "../window_validation.h"

static void work(int index) {
  const long next = (first + index + 1) % total;
  long cell = -1;
  int* model = NULL;
  int found = 0;
  create_window(index, &cell, 1);
  OK(MPI_Win_get_attr(windows[index], MPI_WIN_MODEL, &model, &found));
  CHECK(found && *model == MPI_WIN_UNIFIED);
  OK(MPI_Win_fence(0, windows[index]));
  OK(MPI_Put(&next, 1, MPI_LONG, (int)next, 0, 1, MPI_LONG, windows[index]));
  OK(MPI_Win_fence(0, windows[index]));
  CHECK(cell == first + index);
  free_window(index);
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  on_threads(count, work);
  free_handles(count);
  return end();
}
