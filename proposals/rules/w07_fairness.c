/* W7: rank 0 gets an exclusive lock, although the others keep shared ones that overlap. */
#include <unistd.h>

#include "../window_validation.h"

static void work(int index) {
  const int writes = first + index == 0, target = total - 1;
  long flag = 0;
  create_window(index, &flag, 1);
  if (writes) usleep(5000);
  for (int done = 0; !done;) {
    OK(MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, windows[index]));
    done = fetch_and_add(index, target, writes) + writes > 0;
    usleep(1000);
    OK(MPI_Win_unlock(target, windows[index]));
  }
  free_window(index);
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  on_threads(count, work);
  free_handles(count);
  return end();
}
