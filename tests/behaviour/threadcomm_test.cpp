// Thread communicators, with plain threads.
#include <atomic>

#include "tests/behaviour/communicator_tools.hpp"

namespace {

using namespace tools;
using Threadcomm = Owned<MPI_Comm, null_comm, MPIX_Threadcomm_free>;

PROCESS_TEST(Threadcomm, EachRoundGivesEveryRankToOneThread) {
  const int threads = 2 + rank;
  const int first = rank * (rank + 3) / 2;
  const int total = size * (size + 3) / 2;
  const Threadcomm team = make<Threadcomm>(MPIX_Threadcomm_init, comm, threads);
  EXPECT_EQ(ask(MPI_Comm_size, team), total);
  const int rounds = harness::rounds(200);
  for (int region = 0; region < 2; ++region) {
    std::vector<std::atomic<int>> uses(threads);
    harness::on_threads(threads, [&](int) {
      for (int round = 0; round < rounds; ++round) {
        ASSERT_MPI(MPIX_Threadcomm_start(team));
        const int own = ask(MPI_Comm_rank, team);
        EXPECT_EQ(uses.at(own - first)++, round);
        if (round == 0) EXPECT_EQ(hear_all(team, own), sequence(total));
        ASSERT_MPI(MPIX_Threadcomm_finish(team));
      }
    });
  }
}

PROCESS_TEST(Threadcomm, TwoAreStartedAtOnce) {
  const Threadcomm wide = make<Threadcomm>(MPIX_Threadcomm_init, comm, 2);
  const Threadcomm narrow = make<Threadcomm>(MPIX_Threadcomm_init, MPI_COMM_SELF, 2);
  EXPECT_EQ(ask(MPIX_Comm_test_threadcomm, wide), 1);
  EXPECT_EQ(ask(MPIX_Comm_test_threadcomm, comm), 0);
  harness::on_threads(2, [&](int) {
    ASSERT_MPI(MPIX_Threadcomm_start(wide));
    ASSERT_MPI(MPIX_Threadcomm_start(narrow));
    EXPECT_EQ(ask(MPIX_Comm_test_threadcomm, make<Comm>(MPI_Comm_dup, wide)), 1);
    ASSERT_MPI(MPIX_Threadcomm_finish(wide));
    EXPECT_EQ(hear_all(narrow, ask(MPI_Comm_rank, narrow)), sequence(2));
    ASSERT_MPI(MPIX_Threadcomm_finish(narrow));
  });
}

PROCESS_TEST(Threadcomm, AThreadThatEndsWithoutFinishingIsReported) {
  const Threadcomm team = make<Threadcomm>(MPIX_Threadcomm_init, comm, 2);
  harness::on_threads(2, [&](int) { EXPECT_MPI(MPIX_Threadcomm_start(team)); });
  harness::on_threads(2, [&](int) {
    const int code = MPIX_Threadcomm_start(team);
    EXPECT_MPI_ERROR(code, MPI_ERR_COMM);
    EXPECT_NE(harness::error_string(code).find("MPIX_Threadcomm_finish"), std::string::npos);
  });
}

PROCESS_TEST(Threadcomm, Misuse) {
  MPI_Comm team = MPI_COMM_NULL;
  EXPECT_MPI_ERROR(MPIX_Threadcomm_init(comm, rank == 0 ? 0 : 1, &team), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPIX_Threadcomm_start(comm), MPI_ERR_COMM);
  ASSERT_MPI(MPIX_Threadcomm_init(comm, 1, &team));
  int value = 0;
  const int code = MPI_Comm_rank(team, &value);
  EXPECT_MPI_ERROR(code, MPI_ERR_COMM);
  EXPECT_NE(harness::error_string(code).find("MPIX_Threadcomm_start"), std::string::npos);
  EXPECT_MPI_ERROR(MPIX_Threadcomm_finish(team), MPI_ERR_COMM);
  ASSERT_MPI(MPIX_Threadcomm_start(team));
  EXPECT_MPI_ERROR(MPIX_Threadcomm_start(team), MPI_ERR_COMM);
  EXPECT_MPI_ERROR(MPIX_Threadcomm_free(&team), MPI_ERR_COMM);
  EXPECT_MPI_ERROR(MPI_Comm_free(&team), MPI_ERR_COMM);
  ASSERT_MPI(MPIX_Threadcomm_finish(team));
  const MPI_Comm stale = team;
  ASSERT_MPI(MPIX_Threadcomm_free(&team));
  EXPECT_EQ(team, MPI_COMM_NULL);
  EXPECT_MPI_ERROR(MPIX_Threadcomm_start(stale), MPI_ERR_COMM);
}

}  // namespace
