// MPIX_Comm_endpoint_rank and MPIX_Comm_endpoint_origin, and handles as integers.
#include "tests/behaviour/communicator_tools.hpp"

namespace {

using namespace tools;

std::pair<int, int> origin_of(MPI_Comm comm, int rank) {
  int parent = -99;
  const int index = ask(MPIX_Comm_endpoint_origin, comm, rank, &parent);
  return {parent, index};
}

// Every layout's parent has the processes in their order.
RANKS_TEST(Origins, NameTheProcessAndTheIndexInEveryModel, .endpoints_only = true) {
  int process = 0;
  harness::on_threads(1, [&](int) { process = ask(MPI_Comm_rank, MPI_COMM_WORLD); });
  const Ints processes = hear_all(comm, process);
  for (int other = 0; other < size; ++other) {
    const int index = std::count(processes.begin(), processes.begin() + other, processes[other]);
    EXPECT_EQ(origin_of(comm, other), std::pair(processes[other], index));
    EXPECT_EQ(ask(MPIX_Comm_endpoint_rank, comm, processes[other], index), other);
  }
  EXPECT_EQ(ask(MPIX_Comm_endpoint_rank, comm, MPI_PROC_NULL, 7), MPI_PROC_NULL);
  EXPECT_EQ(origin_of(comm, MPI_PROC_NULL).first, MPI_PROC_NULL);
}

RANKS_TEST(Origins, AreRefusedWhereThereAreNone) {
  int answer = 0;
  const Comm split = make<Comm>(MPI_Comm_split, comm, 0, -rank);
  EXPECT_MPI_ERROR(MPIX_Comm_endpoint_rank(split, 0, 0, &answer), MPI_ERR_COMM);
  EXPECT_MPI_ERROR(MPIX_Comm_endpoint_origin(split, 0, &answer, &answer), MPI_ERR_COMM);
}

PROCESS_TEST(Origins, OfAnIntercommunicatorAreTheRemoteGroups, .least_ranks = 2) {
  const int side = rank == 0 ? 0 : 1;
  const Comm own = make<Comm>(MPI_Comm_split, comm, side, rank);
  const Comm inter = make<Comm>(MPI_Intercomm_create, own, 0, comm, 1 - side, 0);
  const auto handles = endpoints_of(inter, 2 + side);
  const int last = ask(MPI_Comm_remote_size, handles[0]) - 1;
  EXPECT_EQ(origin_of(handles[0], last), side == 0 ? std::pair(size - 2, 2) : std::pair(0, 1));
}

#ifdef MPIX_BASE_HAS_MPI_Comm_toint
RANKS_TEST(Handles, SurviveTheWayThroughIntegers) {
  for (const MPI_Comm handle :
       {comm, MPIX_COMM_TWORLD, MPIX_COMM_PROCESS, MPI_COMM_WORLD, MPI_COMM_NULL})
    EXPECT_EQ(MPI_Comm_fromint(MPI_Comm_toint(handle)), handle);
  const Group group = group_of(comm);
  EXPECT_EQ(MPI_Group_fromint(MPI_Group_toint(group)), group);
  MPI_Request request = ask(MPI_Isend, nullptr, 0, MPI_INT, rank, 0, comm);
  MPI_Message message = MPI_MESSAGE_NULL;
  ASSERT_MPI(MPI_Mprobe(rank, 0, comm, &message, MPI_STATUS_IGNORE));
  message = MPI_Message_fromint(MPI_Message_toint(message));
  EXPECT_MPI(MPI_Mrecv(nullptr, 0, MPI_INT, &message, MPI_STATUS_IGNORE));
  request = MPI_Request_fromint(MPI_Request_toint(request));
  EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  MPI_Win window = MPI_Win_fromint(MPI_Win_toint(ask(MPI_Win_create_dynamic, MPI_INFO_NULL, comm)));
  EXPECT_MPI(MPI_Win_free(&window));
}
#endif

}  // namespace
