/* A hash table that is spread over all endpoints, and filled with one-sided calls. The ranks count
   the distinct squares modulo a prime. They take their work in small portions from one counter, so
   a slow rank simply takes fewer. */
#include <mpix/endpoints.h>
#include <omp.h>
#include <stdio.h>

enum { threads = 3, prime = 2003, portion = 50 };

/* A rank's window holds the counter, of which only rank 0's is used, and then its slots. */
enum { counter = 0, first_slot = 1, empty = 0 };

static long take_portion(MPI_Win window) {
  const long size = portion;
  long start;
  MPI_Fetch_and_op(&size, &start, MPI_LONG, 0, counter, MPI_SUM, window);
  MPI_Win_flush(0, window);
  return start;
}

/* Returns 1 if the key is new. A collision moves on to the next slot, which is the next rank's. */
static int insert(MPI_Win window, int ranks, int slots, long key) {
  for (long place = key * 2654435761;; ++place) {
    const int rank = (int)(place % ranks);
    const long nothing = empty;
    long found;
    MPI_Compare_and_swap(&key, &nothing, &found, MPI_LONG, rank, first_slot + place / ranks % slots,
                         window);
    MPI_Win_flush(rank, window);
    if (found == empty || found == key) return found == empty;
  }
}

static void count_squares(MPI_Comm comm) {
  int rank, ranks, distinct = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &ranks);
  const int slots = prime / ranks + 1;
  long* memory;
  MPI_Win window;
  MPI_Win_allocate((first_slot + slots) * sizeof(long), sizeof(long), MPI_INFO_NULL, comm, &memory,
                   &window);
  for (int i = 0; i < first_slot + slots; ++i) memory[i] = empty;
  MPI_Barrier(comm);

  MPI_Win_lock_all(0, window);
  for (long start = take_portion(window); start < prime; start = take_portion(window)) {
    for (long n = start; n < start + portion && n < prime; ++n)
      distinct += insert(window, ranks, slots, 1 + n * n % prime);
  }
  MPI_Win_unlock_all(window);

  MPI_Allreduce(MPI_IN_PLACE, &distinct, 1, MPI_INT, MPI_SUM, comm);
  if (rank == 0) printf("%d ranks found %d distinct squares modulo %d\n", ranks, distinct, prime);
  MPI_Win_free(&window);
}

int main(int argc, char** argv) {
  MPI_Comm handles[threads];
  MPI_Init(&argc, &argv);
  MPIX_Comm_create_endpoints(MPI_COMM_WORLD, threads, MPI_INFO_NULL, handles);
#pragma omp parallel num_threads(threads)
  {
    count_squares(handles[omp_get_thread_num()]);
    MPI_Comm_free(&handles[omp_get_thread_num()]);
  }
  return MPI_Finalize();
}
