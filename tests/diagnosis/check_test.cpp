// Collectives that disagree or overlap. These run with MPIX_CHECK=1, on five ranks.
#include "tests/behaviour/messages.hpp"

namespace {

testing::AssertionResult is_error(int code, int error_class, const std::string& words) {
  if (const auto result = harness::has_class(code, error_class); !result) return result;
  const std::string said = harness::error_string(code);
  if (said.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no '" << words << "' in: " << said;
}

int wait(MPI_Request& request) { return MPI_Wait(&request, MPI_STATUS_IGNORE); }

void expect_still_usable(MPI_Comm comm, int size) {
  std::array sums{1, 1};
  EXPECT_MPI(MPI_Allreduce(MPI_IN_PLACE, &sums[0], 1, MPI_INT, MPI_SUM, comm));
  // Enough to come round to the failed one's place.
  for (int round = 0; round < 20; ++round) {
    MPI_Request request = MPI_REQUEST_NULL;
    sums[1] = 1;
    EXPECT_MPI(MPI_Iallreduce(MPI_IN_PLACE, &sums[1], 1, MPI_INT, MPI_SUM, comm, &request));
    EXPECT_MPI(wait(request));
  }
  EXPECT_EQ(sums, (std::array{size, size}));
}

RANKS_TEST(Check, AnotherKind) {
  int value = 0;
  const int code = rank == 2 ? MPI_Bcast(&value, 1, MPI_INT, 0, comm) : MPI_Barrier(comm);
  EXPECT_TRUE(
      is_error(code, MPI_ERR_OTHER, "ranks 0-1, 3-4 called MPI_Barrier; rank 2 called MPI_Bcast"));
  expect_still_usable(comm, size);
}

RANKS_TEST(Check, AnotherVariant) {
  const std::vector<int> zeros(size);
  const std::vector<MPI_Datatype> types(size, MPI_INT);
  const int* none = zeros.data();
  const auto expect_named = [&](int code, const std::string& call) {
    EXPECT_TRUE(is_error(code, MPI_ERR_OTHER, "rank 2 called " + call));
  };
  expect_named(rank == 2 ? MPI_Gatherv(nullptr, 0, MPI_INT, nullptr, none, none, MPI_INT, 0, comm)
                         : MPI_Gather(nullptr, 0, MPI_INT, nullptr, 0, MPI_INT, 0, comm),
               "MPI_Gatherv");
  expect_named(rank == 2 ? MPI_Scatterv(nullptr, none, none, MPI_INT, nullptr, 0, MPI_INT, 2, comm)
                         : MPI_Scatter(nullptr, 0, MPI_INT, nullptr, 0, MPI_INT, 2, comm),
               "MPI_Scatterv");
  expect_named(
      rank == 2 ? MPI_Alltoallw(nullptr, none, none, types.data(), nullptr, none, none,
                                types.data(), comm)
                : MPI_Alltoallv(nullptr, none, none, MPI_INT, nullptr, none, none, MPI_INT, comm),
      "MPI_Alltoallw");
  expect_still_usable(comm, size);
}

RANKS_TEST(Check, BlockingAgainstNonblocking) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) ASSERT_MPI(MPI_Ibarrier(comm, &request));
  EXPECT_TRUE(is_error(rank == 0 ? wait(request) : MPI_Barrier(comm), MPI_ERR_OTHER,
                       "rank 0 called MPI_Ibarrier"));
  expect_still_usable(comm, size);
}

#if MPI_VERSION >= 4
RANKS_TEST(Check, BlockingAgainstPersistent) {
  const char* words = "rank 1 called MPI_Barrier_init";
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 1) {
    ASSERT_MPI(MPI_Barrier_init(comm, MPI_INFO_NULL, &request));
    for (int round = 0; round < 2; ++round) {
      ASSERT_MPI(MPI_Start(&request));
      EXPECT_TRUE(is_error(wait(request), MPI_ERR_OTHER, words));
    }
    ASSERT_MPI(MPI_Request_free(&request));
  } else {
    EXPECT_TRUE(is_error(MPI_Barrier(comm), MPI_ERR_OTHER, words));
  }
  expect_still_usable(comm, size);
  ASSERT_MPI(MPI_Barrier_init(comm, MPI_INFO_NULL, &request));
  ASSERT_MPI(MPI_Start(&request));
  EXPECT_MPI(wait(request));
  EXPECT_MPI(MPI_Request_free(&request));
}
#endif

RANKS_TEST(Check, AnInvalidArgumentOnOneRank) {
  int value = 0;
  for (const int culprit : {0, 4}) {
    const bool wrong = rank == culprit;
    const std::string told = "rank " + std::to_string(culprit) + " gave an invalid argument to ";
    EXPECT_TRUE(is_error(MPI_Bcast(&value, 1, MPI_INT, wrong ? size : 0, comm), MPI_ERR_ROOT,
                         wrong ? "MPI_Bcast" : told + "MPI_Bcast"));
    MPI_Request request = MPI_REQUEST_NULL;
    const int code = MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, wrong ? MPI_OP_NULL : MPI_SUM,
                                    comm, &request);
    EXPECT_TRUE(is_error(wrong ? code : wait(request), MPI_ERR_OP,
                         wrong ? "MPI_Iallreduce" : told + "MPI_Iallreduce"));
    expect_still_usable(comm, size);
  }
}

// The ranks reach the delete callback from different calls.
RANKS_TEST(Check, CollectivesInCallbacksAreNoMistake) {
  const auto copy = [](MPI_Comm parent, int, void*, void*, void*, int* copied) {
    *copied = 0;
    return MPI_Barrier(parent);
  };
  const auto discard = [](MPI_Comm, int, void* other, void*) {
    MPI_Comm duplicate = MPI_COMM_NULL;
    const int code = MPI_Comm_dup(*static_cast<MPI_Comm*>(other), &duplicate);
    return code != MPI_SUCCESS ? code : MPI_Comm_free(&duplicate);
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm other = comm, labelled = MPI_COMM_NULL, duplicate = MPI_COMM_NULL;
  ASSERT_MPI(MPI_Comm_create_keyval(copy, discard, &key, nullptr));
  ASSERT_MPI(MPI_Comm_dup(comm, &labelled));
  ASSERT_MPI(MPI_Comm_set_attr(labelled, key, &other));
  ASSERT_MPI(MPI_Comm_dup(labelled, &duplicate));
  ASSERT_MPI(MPI_Comm_free(&duplicate));
  if (rank == 0) EXPECT_MPI(MPI_Comm_delete_attr(labelled, key));
  EXPECT_MPI(MPI_Comm_free(&labelled));
  EXPECT_MPI(MPI_Comm_free_keyval(&key));
}

RANKS_TEST(Check, ASplitAgainstACollective) {
  MPI_Comm part = MPI_COMM_NULL;
  EXPECT_TRUE(is_error(rank == 4 ? MPI_Barrier(comm) : MPI_Comm_split(comm, 0, 0, &part),
                       MPI_ERR_OTHER,
                       "rank 4 called MPI_Barrier; ranks 0-3 called MPI_Comm_split"));
  EXPECT_TRUE(is_error(rank == 4 ? MPI_Comm_dup(comm, &part) : MPI_Comm_split(comm, 0, 0, &part),
                       MPI_ERR_OTHER, "rank 4 called MPI_Comm_dup;"));
  expect_still_usable(comm, size);
}

RANKS_TEST(Check, ANonblockingDuplication) {
  MPI_Comm duplicate = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Comm_idup(comm, &duplicate, &request));
  ASSERT_MPI(wait(request));
  ASSERT_MPI(MPI_Comm_free(&duplicate));
  ASSERT_MPI(rank == 4 ? MPI_Ibarrier(comm, &request) : MPI_Comm_idup(comm, &duplicate, &request));
  EXPECT_TRUE(is_error(wait(request), MPI_ERR_OTHER,
                       "ranks 0-3 called MPI_Comm_idup; rank 4 called MPI_Ibarrier"));
  ASSERT_MPI(MPI_Comm_dup(comm, &duplicate));
  ASSERT_MPI(MPI_Comm_free(&duplicate));
}

RANKS_TEST(Check, AnotherRootInEachForm) {
  const char* words = "root (MPIX_CHECK): ranks 0-3 gave 0; rank 4 gave 1";
  int value = rank;
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_TRUE(is_error(MPI_Bcast(&value, 1, MPI_INT, rank / 4, comm), MPI_ERR_ROOT, words));
  ASSERT_MPI(MPI_Ibcast(&value, 1, MPI_INT, rank / 4, comm, &request));
  EXPECT_TRUE(is_error(wait(request), MPI_ERR_ROOT, words));
#if MPI_VERSION >= 4
  ASSERT_MPI(MPI_Bcast_init(&value, 1, MPI_INT, rank / 4, comm, MPI_INFO_NULL, &request));
  ASSERT_MPI(MPI_Start(&request));
  EXPECT_TRUE(is_error(wait(request), MPI_ERR_ROOT, words));
  EXPECT_MPI(MPI_Request_free(&request));
#endif
  EXPECT_EQ(value, rank);
  expect_still_usable(comm, size);
}

RANKS_TEST(Check, AnotherOp) {
  int value = 0;
  const auto reduce = [&](MPI_Op op) {
    return MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, comm);
  };
  EXPECT_TRUE(is_error(reduce(rank == 1 ? MPI_MAX : MPI_SUM), MPI_ERR_OP,
                       "rank 1 gave MPI_MAX; ranks 0, 2-4 gave MPI_SUM"));
  MPI_Op own = MPI_OP_NULL;
  MPI_Op_create([](void*, void*, int*, MPI_Datatype*) {}, 1, &own);
  EXPECT_TRUE(is_error(reduce(rank == 3 ? own : MPI_SUM), MPI_ERR_OP, "rank 3 gave a commutative"));
  EXPECT_MPI(reduce(own));
  MPI_Op_free(&own);
}

RANKS_TEST(Check, AnotherSize) {
  std::array<int, 20> out{}, in{};
  const int count = rank == 3 ? 1 : 2;
  const auto expect = [](int code, const char* words) {
    EXPECT_TRUE(is_error(code, MPI_ERR_TRUNCATE, words));
  };
  const char* expects_less = "rank 0 gives 8 bytes where rank 3 expects 4";
  const char* gives_less = "rank 3 gives 4 bytes where rank 0 expects 8";
  expect(MPI_Bcast(in.data(), count, MPI_INT, 0, comm), expects_less);
  expect(MPI_Scatter(out.data(), 2, MPI_INT, in.data(), count, MPI_INT, 0, comm), expects_less);
  expect(MPI_Gather(out.data(), count, MPI_INT, in.data(), 2, MPI_INT, 0, comm), gives_less);
  expect(MPI_Allgather(out.data(), count, MPI_INT, in.data(), 2, MPI_INT, comm), gives_less);
  expect(MPI_Reduce(out.data(), in.data(), count, MPI_INT, MPI_SUM, 0, comm), gives_less);
  expect(MPI_Exscan(out.data(), in.data(), count, MPI_INT, MPI_SUM, comm), expects_less);
  expect(MPI_Reduce_scatter_block(out.data(), in.data(), count, MPI_INT, MPI_SUM, comm),
         expects_less);

  const std::array places{0, 4, 8, 12, 16}, ones{1, 1, 1, 1, 1};
  std::array counts = ones;
  if (rank == 2) counts[4] = 3;
  expect(MPI_Alltoallv(out.data(), counts.data(), places.data(), MPI_INT, in.data(), ones.data(),
                       places.data(), MPI_INT, comm),
         "rank 2 gives 12 bytes where rank 4 expects 4");

  MPI_Comm ring = MPI_COMM_NULL;
  const int periodic = 1;
  ASSERT_MPI(MPI_Cart_create(comm, 1, &size, &periodic, 0, &ring));
  expect(MPI_Neighbor_alltoall(out.data(), count, MPI_INT, in.data(), 2, MPI_INT, ring),
         "rank 3 gives 4 bytes where rank 2 expects 8");
  EXPECT_MPI(MPI_Comm_free(&ring));
  expect_still_usable(comm, size);
}

RANKS_TEST(Check, BetweenTwoGroups) {
  const bool low = rank < 2;
  MPI_Comm group = MPI_COMM_NULL, inter = MPI_COMM_NULL;
  ASSERT_MPI(MPI_Comm_split(comm, low ? 0 : 1, 0, &group));
  ASSERT_MPI(MPI_Intercomm_create(group, 0, comm, low ? 2 : 0, 0, &inter));
  std::array<int, 2> data{};
  const int root = !low ? 1 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
  EXPECT_MPI(MPI_Bcast(data.data(), 2, MPI_INT, root, inter));
  EXPECT_TRUE(is_error(MPI_Bcast(data.data(), 2, MPI_INT, low ? root : 0, inter), MPI_ERR_ROOT,
                       "ranks 0-2 of the other gave 0"));
  EXPECT_TRUE(is_error(MPI_Bcast(data.data(), rank == 4 ? 1 : 2, MPI_INT, root, inter),
                       MPI_ERR_TRUNCATE,
                       "rank 1 of one group gives 8 bytes where rank 2 of the other expects 4"));
  EXPECT_MPI(MPI_Comm_free(&inter));
  EXPECT_MPI(MPI_Comm_free(&group));
}

// The others join the barrier only when one of rank 1's two threads has been turned away.
RANKS_TEST(Check, TwoThreadsOfOneRank) {
  if (rank != 1) {
    ASSERT_MPI(MPI_Recv(nullptr, 0, MPI_BYTE, 1, 0, comm, MPI_STATUS_IGNORE));
    EXPECT_MPI(MPI_Barrier(comm));
  } else {
    harness::on_threads(2, [&](int) {
      const int code = MPI_Barrier(comm);
      if (code == MPI_SUCCESS) return;
      EXPECT_TRUE(is_error(code, MPI_ERR_OTHER, "in a blocking collective as rank 1"));
      for (const int peer : {0, 2, 3, 4}) EXPECT_MPI(MPI_Send(nullptr, 0, MPI_BYTE, peer, 0, comm));
    });
  }
  expect_still_usable(comm, size);
}

}  // namespace
