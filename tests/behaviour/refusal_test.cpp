// The calls that endpoints refuse, and those that newer bases add.
#include <unistd.h>

#include <array>

#include "tests/behaviour/communicator_tools.hpp"

namespace {

using namespace tools;

void expect_refusal(int code, const std::string& call) {
  EXPECT_MPI_ERROR(code, MPI_ERR_UNSUPPORTED_OPERATION) << call;
  EXPECT_EQ(harness::error_string(code).find(call + ":"), 0U) << harness::error_string(code);
}

#define EXPECT_REFUSED(call, ...) expect_refusal(call(__VA_ARGS__), #call)

RANKS_TEST(Refusal, NamesTheCall, .endpoints_only = true) {
  const MPI_Info none = MPI_INFO_NULL;
  int cell = 0;
  Comm made;
  Group group;
  EXPECT_REFUSED(MPI_Comm_spawn, "", MPI_ARGV_NULL, 1, none, 0, comm, made.out(), &cell);
  EXPECT_REFUSED(MPI_Comm_spawn_multiple, 0, nullptr, nullptr, &cell, &none, 0, comm, made.out(),
                 &cell);
  EXPECT_REFUSED(MPI_Comm_accept, "", none, 0, comm, made.out());
  EXPECT_REFUSED(MPI_Comm_connect, "", none, 0, comm, made.out());
#ifdef MPIX_BASE_HAS_MPIX_Comm_revoke
  EXPECT_REFUSED(MPIX_Comm_revoke, comm);
  EXPECT_REFUSED(MPIX_Comm_shrink, comm, made.out());
  EXPECT_REFUSED(MPIX_Comm_agree, comm, &cell);
  EXPECT_REFUSED(MPIX_Comm_failure_ack, comm);
  EXPECT_REFUSED(MPIX_Comm_failure_get_acked, comm, group.out());
#endif

  MPI_Request request = ask(MPI_Irecv, &cell, 1, MPI_INT, MPI_PROC_NULL, 0, comm);
  EXPECT_REFUSED(MPI_Grequest_complete, request);
#ifdef MPIX_BASE_HAS_MPIX_Wait_enqueue
  EXPECT_REFUSED(MPIX_Wait_enqueue, &request, MPI_STATUS_IGNORE);
  EXPECT_REFUSED(MPIX_Stream_send, &cell, 1, MPI_INT, 0, 0, comm, 0, 0);
  EXPECT_REFUSED(MPIX_Allreduce_enqueue, &rank, &cell, 1, MPI_INT, MPI_SUM, comm);
#endif
  EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_EQ(hear_all(comm, rank), sequence(size));
}

PROCESS_TEST(Refusal, SparesTheBasesCommunicators) {
  const auto handles = endpoints_of(comm, 2);
  const std::string name =
      testing::TempDir() + "mpix-refusal-" + std::to_string(hear_all(comm, getpid())[0]);
  MPI_File file = MPI_FILE_NULL;
  const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
  ASSERT_MPI(MPI_File_open(comm, name.c_str(), mode, MPI_INFO_NULL, &file));
  int read = -1;
  const MPI_Offset place = MPI_Offset{4} * rank;
  EXPECT_MPI(MPI_File_write_at_all(file, place, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_MPI(MPI_File_read_at_all(file, place, &read, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_EQ(read, rank);
  EXPECT_MPI(MPI_File_close(&file));
}

#ifdef MPIX_BASE_HAS_MPI_Request_get_status_all
RANKS_TEST(NewerCalls, StatusesOfArraysEndNothing) {
  Ints values(3);
  std::array<MPI_Request, 4> requests{MPI_REQUEST_NULL};
  std::array<MPI_Status, 4> statuses{};
  ASSERT_MPI(MPI_Recv_init(&values[0], 1, MPI_INT, rank, 1, comm, &requests[1]));
  int index = 0;
  int flag = 0;
  ASSERT_MPI(MPI_Request_get_status_any(1, requests.data(), &index, &flag, statuses.data()));
  EXPECT_TRUE(flag == 1 && index == MPI_UNDEFINED);
  ASSERT_MPI(MPI_Start(&requests[1]));
  for (const int i : {2, 3})
    ASSERT_MPI(MPI_Irecv(&values[i - 1], 1, MPI_INT, rank, i, comm, &requests[i]));

  ASSERT_MPI(MPI_Send(&rank, 1, MPI_INT, rank, 3, comm));
  do {
    ASSERT_MPI(MPI_Request_get_status_any(4, requests.data(), &index, &flag, statuses.data()));
  } while (flag == 0);
  EXPECT_EQ(index, 3);
#ifdef MPIX_BASE_HAS_MPIX_Request_is_complete
  EXPECT_EQ(MPIX_Request_is_complete(requests[3]), 1);
  EXPECT_EQ(MPIX_Request_is_complete(requests[2]), 0);
#endif
  Ints indexes(4);
  int count = 0;
  ASSERT_MPI(
      MPI_Request_get_status_some(4, requests.data(), &count, indexes.data(), statuses.data()));
  EXPECT_TRUE(count == 1 && indexes[0] == 3 && statuses[0].MPI_TAG == 3);
  ASSERT_MPI(MPI_Request_get_status_all(4, requests.data(), &flag, statuses.data()));
  EXPECT_EQ(flag, 0);

  for (const int tag : {1, 2}) ASSERT_MPI(MPI_Send(&rank, 1, MPI_INT, rank, tag, comm));
  while (flag == 0)
    ASSERT_MPI(MPI_Request_get_status_all(4, requests.data(), &flag, statuses.data()));
  for (const int i : {1, 2, 3}) EXPECT_EQ(statuses[i].MPI_TAG, i);
  EXPECT_MPI(MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE));
  EXPECT_MPI(MPI_Request_free(&requests[1]));
}
#endif

}  // namespace
