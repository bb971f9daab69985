/* G1: a send completes once its receive is posted, whatever the receiver calls next. */
#include "../validation.h"

enum { large = 100000 };

static int buffer[large], sent[large];

static void talk(int index) {
  const MPI_Comm comm = handles[index];
  const int rank = first + index, last = total - 1;
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == last) OK(MPI_Irecv(buffer, large, MPI_INT, 0, 0, comm, &request));
  OK(MPI_Barrier(comm));
  if (rank == 0) {
    sent[large - 1] = 7;
    OK(MPI_Ssend(sent, large, MPI_INT, last, 0, comm));
    OK(MPI_Send(NULL, 0, MPI_INT, last, 1, comm));
  }
  if (rank == last) {
    OK(MPI_Recv(NULL, 0, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(buffer[large - 1] == 7);
  }
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  on_threads(count, talk);
  free_handles(count);
  return end();
}
