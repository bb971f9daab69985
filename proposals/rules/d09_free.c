/* D9: freeing waits for no peer, and an endpoint lives until its last communicator and operation
 * end. */
#include "../validation.h"

static MPI_Comm halves[most_endpoints];
static MPI_Request requests[most_endpoints];
static int heard[most_endpoints];

static void derive(int index) {
  MPI_Comm duplicate;
  OK(MPI_Comm_dup(handles[index], &duplicate));
  OK(MPI_Comm_free(&handles[index]));
  OK(MPI_Comm_split(duplicate, (first + index) % 2, 0, &halves[index]));
  OK(MPI_Comm_free(&duplicate));
}

static void leave_an_operation(int index) {
  const MPI_Comm comm = halves[index];
  check_communication(comm);
  OK(MPI_Irecv(&heard[index], 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[index]));
  OK(MPI_Send(&(int){7}, 1, MPI_INT, (rank_in(comm) + 1) % size_of(comm), 0, comm));
  OK(MPI_Comm_free(&halves[index]));
}

int main(int argc, char** argv) {
  begin(argc, argv);
  const int limit = attribute(MPI_COMM_WORLD, MPI_ENDPOINTS);
  create_handles();
  for (int turn = 0; turn < processes; ++turn) {
    for (int index = count - 1; turn == process && index >= 0; --index) {
      OK(MPI_Comm_free(&handles[index]));
      CHECK(handles[index] == MPI_COMM_NULL);
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
  }
  check_room_for(limit);

  create_handles();
  on_threads(count, derive);
  check_room_for(limit - count);
  on_threads(count, leave_an_operation);
  for (int index = 0; index < count; ++index) {
    OK(MPI_Wait(&requests[index], MPI_STATUS_IGNORE));
    CHECK(heard[index] == 7);
  }
  check_room_for(limit);

  create_handles();
  OK(MPI_Irecv(heard, 1, MPI_INT, MPI_ANY_SOURCE, 0, handles[0], requests));
  free_handles(count);
  check_room_for(limit - 1);
  OK(MPI_Cancel(requests));
  OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
  check_room_for(limit);
  return end();
}
