/* W5: an access outside the window or outside an epoch is an error, and changes nothing. */
#include "../window_validation.h"

static void work(int index) {
  const int next = (first + index + 1) % total;
  const long ones[] = {1, 1, 1};
  long memory[] = {0, 0, 0};
  create_window(index, memory, 2);
  RAISES(MPI_Put(ones, 1, MPI_LONG, next, 0, 1, MPI_LONG, windows[index]), MPI_ERR_RMA_SYNC);
  OK(MPI_Win_fence(0, windows[index]));
  RAISES(MPI_Put(ones, 3, MPI_LONG, next, 0, 3, MPI_LONG, windows[index]), MPI_ERR_RMA_RANGE);
  OK(MPI_Win_fence(0, windows[index]));
  CHECK(memory[0] == 0 && memory[1] == 0 && memory[2] == 0);
  free_window(index);
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  on_threads(count, work);
  free_handles(count);
  return end();
}
