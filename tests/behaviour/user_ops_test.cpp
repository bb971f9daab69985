// What users' ops may rely on, and reductions that are local or lopsided.
#include <atomic>
#include <climits>
#include <numeric>
#include <thread>
#include <utility>

#include "tests/behaviour/communicator_tools.hpp"

namespace {
using namespace tools;

struct alignas(64) Record {
  char before[300];
  int key;
  char after[200];
};

void keep_least(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
  ASSERT_EQ(reinterpret_cast<std::uintptr_t>(left) % alignof(Record), 0U);
  ASSERT_EQ(reinterpret_cast<std::uintptr_t>(right) % alignof(Record), 0U);
  for (int i = 0; i < *count; ++i) {
    const Record& offered = static_cast<Record*>(left)[i];
    if (Record& kept = static_cast<Record*>(right)[i]; offered.key < kept.key) kept = offered;
  }
}

// MPICH's own scratch buffers begin at the first byte of data.
RANKS_TEST(UserOp, AssignsWholeStructs, .endpoints_only = true) {
  const MPI_Aint place = offsetof(Record, key);
  const Type key = make<Type>(MPI_Type_create_hindexed_block, 1, 1, &place, MPI_INT);
  Type type = make<Type>(MPI_Type_create_resized, key, 0, MPI_Aint{sizeof(Record)});
  ASSERT_MPI(MPI_Type_commit(type.out()));
  const Op op = make<Op>(MPI_Op_create, keep_least, 1);
  for (const int count : {1, 7, 300}) {
    std::vector<Record> mine(std::size_t{1} * count * size, {{}, rank + 1, {}});
    std::vector<Record> got(count);
    const auto expect_least = [&](bool has_result) {
      for (Record& record : got) {
        if (has_result) ASSERT_EQ(std::exchange(record.key, 0), 1);
      }
    };
    ASSERT_MPI(MPI_Allreduce(mine.data(), got.data(), count, type, op, comm));
    expect_least(true);
    ASSERT_MPI(MPI_Reduce(mine.data(), got.data(), count, type, op, size - 1, comm));
    expect_least(rank == size - 1);
    ASSERT_MPI(MPI_Reduce_scatter_block(mine.data(), got.data(), count, type, op, comm));
    expect_least(true);
    ASSERT_MPI(MPI_Scan(mine.data(), got.data(), count, type, op, comm));
    expect_least(true);
    ASSERT_MPI(MPI_Exscan(mine.data(), got.data(), count, type, op, comm));
    expect_least(rank != 0);
  }
}

RANKS_TEST(ReduceLocal, ComparesUnsignedNumbersAsSuch) {
  const unsigned long high = ULONG_MAX;
  unsigned long result = 1;
  ASSERT_MPI(MPI_Reduce_local(&high, &result, 1, MPI_UNSIGNED_LONG, MPI_MIN));
  EXPECT_EQ(result, 1U);
  ASSERT_MPI(MPI_Reduce_local_c(&high, &result, 1, MPI_UNSIGNED_LONG, MPI_MAX));
  EXPECT_EQ(result, high);
}

// Joins runs of ranks, each a pair of its first and last, and spoils those that are out of order.
void join_runs(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < 2 * *count; i += 2) {
    const int* before = static_cast<int*>(left) + i;
    int* after = static_cast<int*>(right) + i;
    after[0] = before[1] + 1 == after[0] ? before[0] : -9;
  }
}

RANKS_TEST(ReduceScatter, GivesOneRankMostOfTheItems, .least_ranks = 3, .endpoints_only = true) {
  const Op op = make<Op>(MPI_Op_create, join_runs, 0);
  Ints counts(size, 20);
  counts[0] = 0;
  counts[1] = 3000 + 200 * size;
  const int total = std::accumulate(counts.begin(), counts.end(), 0);
  const int first = std::accumulate(counts.begin(), counts.begin() + rank, 0);
  for (const bool in_place : {false, true}) {
    std::vector<std::array<int, 2>> mine(total);
    for (int i = 0; i < total; ++i) mine[i] = {i + rank, i + rank};
    auto got = mine;
    ASSERT_MPI(MPI_Reduce_scatter(in_place ? MPI_IN_PLACE : mine.data(), got.data(), counts.data(),
                                  MPI_2INT, op, comm));
    for (int i = 0; i < counts[rank]; ++i)
      ASSERT_EQ(got[i], (std::array{first + i, first + i + size - 1}));
  }
}

#ifdef MPIX_BASE_HAS_MPIX_Op_create_x
// The base's Fortran bindings make their ops and error handlers in these ways.
struct State {
  std::atomic<int> calls = 0;
  std::atomic<bool> destroyed = false;
};
void destroy(void* state) { static_cast<State*>(state)->destroyed = true; }

// MPICH 5 does not destroy the state when a reduction outlives MPI_Op_free.
RANKS_TEST(CallbackWithState, Op, .endpoints_only = true) {
  const auto add = [](void* left, void* right, MPI_Count count, MPI_Datatype, void* state) {
    EXPECT_FALSE(static_cast<State*>(state)->destroyed);
    for (int i = 0; i < count; ++i) static_cast<int*>(right)[i] += static_cast<int*>(left)[i];
  };
  State state;
  MPI_Op op = MPI_OP_NULL;
  ASSERT_MPI(MPIX_Op_create_x(add, destroy, 1, &state, &op));
  const int one = 1;
  int sum = 1;
  ASSERT_MPI(MPI_Reduce_local(&one, &sum, 1, MPI_INT, op));
  EXPECT_EQ(sum, 2);
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, comm, &request));
  ASSERT_MPI(MPI_Op_free(&op));
  ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_EQ(sum, size);
  // The thread that ended the reduction may still be letting go of it.
  while (!state.destroyed) std::this_thread::yield();
}

RANKS_TEST(CallbackWithState, ErrorHandler, .endpoints_only = true) {
  const auto count = [](MPI_Comm, int code, void* state) {
    EXPECT_EQ(harness::error_class(code), MPI_ERR_RANK);
    ++static_cast<State*>(state)->calls;
  };
  State state;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  ASSERT_MPI(MPIX_Comm_create_errhandler_x(count, destroy, &state, &handler));
  ASSERT_MPI(MPI_Comm_set_errhandler(comm, handler));
  ASSERT_MPI(MPI_Errhandler_free(&handler));
  EXPECT_MPI_ERROR(MPI_Send(nullptr, 0, MPI_INT, size, 0, comm), MPI_ERR_RANK);
  EXPECT_EQ(state.calls, 1);
  EXPECT_FALSE(state.destroyed);
  ASSERT_MPI(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  EXPECT_TRUE(state.destroyed);
}
#endif

}  // namespace
