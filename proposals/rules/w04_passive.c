/* W4: the first process works on the last rank, whose process is blocked in the base, or else has
   no thread for that rank. */
#include "../window_validation.h"

enum { length = 50000 };

static long memory[length], data[length];

static void create(int index) { create_window(index, memory, index == count - 1 ? length : 0); }

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  on_threads(count, create);
  const int last = total - 1;
  for (int round = 1; process == 0 && round <= 3; ++round) {
    for (int i = 0; i < length; ++i) data[i] = round * i;
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, last, 0, windows[0]));
    OK(MPI_Put(data, length, MPI_LONG, last, 0, length, MPI_LONG, windows[0]));
    OK(MPI_Win_unlock(last, windows[0]));
  }
  OK(MPI_Barrier(MPI_COMM_WORLD));
  on_threads(count, free_window);
  for (int i = 0; process == processes - 1 && i < length; ++i) CHECK(memory[i] == 3 * i);
  free_handles(count);
  return end();
}
