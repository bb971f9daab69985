// A C++ program whose static object starts and ends MPI.
#include <mpi.h>
#include <pthread.h>

#include <cstdio>

extern "C" int rank_from_library(void);
extern "C" int count_in_archive(void);

inline int& calls() {
  static int count = 0;
  return count;
}

static struct Session {
  Session() {
    MPI_Init(nullptr, nullptr);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  ~Session() { MPI_Finalize(); }
} session;

// It goes before the static objects do.
struct Farewell {
  ~Farewell() { MPI_Barrier(MPI_COMM_WORLD); }
};

// With an argument, rank 1 leaves by pthread_exit.
int main(int argc, char**) {
  thread_local Farewell farewell;
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  try {
    throw ++calls();
  } catch (int count) {
    int right = count == 1 && count_in_archive() == 1 && rank_from_library() == rank;
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) std::printf("%d ranks are right\n", right);
  }
  if (argc > 1 && rank == 1) pthread_exit(nullptr);
}
