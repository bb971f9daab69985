/* W3: a process's endpoints expose one array, and all ranks add to it through one of them. */
#include "../window_validation.h"

enum { length = 3000, rounds = 40 };

static long common[length];

static void work(int index) {
  long ones[length];
  for (int i = 0; i < length; ++i) ones[i] = 1;
  create_window(index, common, length);
  OK(MPI_Win_lock_all(0, windows[index]));
  for (int round = 0; round < rounds; ++round) {
    OK(MPI_Accumulate(ones, length, MPI_LONG, 0, 0, length, MPI_LONG, MPI_SUM, windows[index]));
    fetch_and_add(index, 0, 1);
  }
  OK(MPI_Barrier(handles[index]));
  /* Rank 1 is in the same process as rank 0. */
  OK(MPI_Get(ones, length, MPI_LONG, 1, 0, length, MPI_LONG, windows[index]));
  OK(MPI_Win_unlock_all(windows[index]));
  for (int i = 0; i < length; ++i) CHECK(ones[i] == (i == 0 ? 2 : 1) * rounds * total);
  free_window(index);
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  on_threads(count, work);
  free_handles(count);
  return end();
}
