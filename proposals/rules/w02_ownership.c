/* W2: a window outlives its endpoint's last communicator, and passes from thread to thread. */
#include "../window_validation.h"

static long cells[most_endpoints];

static void create(int index) { create_window(index, &cells[index], 1); }

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  on_threads(count, create);
  free_handles(count);
  for (int index = 0; index < count; ++index) {
    const int next = (first + index + 1) % total;
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, windows[index]));
    CHECK(fetch_and_add(index, next, 1 + next) == 0);
    OK(MPI_Win_unlock(next, windows[index]));
  }
  on_threads(count, free_window);
  for (int index = 0; index < count; ++index) CHECK(cells[index] == 1 + first + index);
  return end();
}
