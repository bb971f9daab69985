// Every collective at the sizes on either side of each change of algorithm. Unlike the behavioural
// tests, these are light enough for 256 ranks.
#include <algorithm>
#include <array>

#include "tests/harness/harness.hpp"

namespace {

using Ints = std::vector<int>;

Ints series(int count, int first, int step = 1) {
  Ints values(count);
  for (int i = 0; i < count; ++i) values[i] = first + i * step;
  return values;
}

// A cell, a pocket, and a loan, stream or stage.
constexpr std::array counts{3, 100, 3000, 40'000};

RANKS_TEST(Levels, TheJobHasSeveralNodesIfTheLayoutSaysSo) {
  MPI_Comm node = MPI_COMM_NULL;
  int neighbours = 0;
  ASSERT_MPI(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
  MPI_Comm_size(node, &neighbours);
  EXPECT_EQ(neighbours < size, std::getenv("TEST_NODE_PROCESSES") != nullptr);
  EXPECT_MPI(MPI_Comm_free(&node));
}

RANKS_TEST(Levels, Broadcast) {
  int root = 0;
  for (const int count : {3, 100, 3000, 40'000, 300'000 / (1 + size / 64)}) {
    root = (root + 7) % size;
    Ints data = series(count, rank == root ? 5 : -1);
    ASSERT_MPI(MPI_Barrier(comm));
    ASSERT_MPI(MPI_Bcast(data.data(), count, MPI_INT, root, comm));
    ASSERT_TRUE(data == series(count, 5)) << count;
  }
}

RANKS_TEST(Levels, Sums) {
  const auto sum_of = [](int count, int ranks) {
    return series(count, ranks * (ranks - 1) / 2, ranks);
  };
  for (const int count : counts) {
    const Ints own = series(count, rank);
    Ints sum(count);
    ASSERT_MPI(MPI_Allreduce(own.data(), sum.data(), count, MPI_INT, MPI_SUM, comm));
    ASSERT_TRUE(sum == sum_of(count, size)) << count;
    ASSERT_MPI(MPI_Scan(own.data(), sum.data(), count, MPI_INT, MPI_SUM, comm));
    ASSERT_TRUE(sum == sum_of(count, rank + 1)) << count;
    sum = own;
    ASSERT_MPI(MPI_Exscan(MPI_IN_PLACE, sum.data(), count, MPI_INT, MPI_SUM, comm));
    ASSERT_TRUE(rank == 0 || sum == sum_of(count, rank)) << count;
    MPI_Request request = MPI_REQUEST_NULL;
    ASSERT_MPI(
        MPI_Ireduce(own.data(), sum.data(), count, MPI_INT, MPI_SUM, size / 2, comm, &request));
    ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    ASSERT_TRUE(rank != size / 2 || sum == sum_of(count, size)) << count;
  }
}

// Each item is a run of ranks, first and last. Runs can be joined only in order.
void join_runs(void* left, void* right, int* count, MPI_Datatype* type) {
  int bytes = 0;
  MPI_Type_size(*type, &bytes);
  for (int i = 0; i < *count * bytes / 4; i += 2) {
    const int* const before = static_cast<int*>(left) + i;
    int* const after = static_cast<int*>(right) + i;
    after[0] = before[1] + 1 == after[0] ? before[0] : -1;
  }
}

RANKS_TEST(Levels, KeepTheOrderOfOperands) {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(join_runs, 0, &op);
  // The last item is too large for a stage.
  for (const auto& [count, ints] : {std::pair(1, 2), {50, 2}, {9000, 2}, {1, 34'000}}) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(ints, MPI_INT, &type);
    MPI_Type_commit(&type);
    const Ints own(static_cast<std::size_t>(count) * ints, rank);
    Ints all(own.size());
    const auto expect_run = [&](int last) {
      for (std::size_t i = 0; i < all.size(); ++i) ASSERT_EQ(all[i], i % 2 == 0 ? 0 : last) << i;
    };
    EXPECT_MPI(MPI_Allreduce(own.data(), all.data(), count, type, op, comm));
    expect_run(size - 1);
    EXPECT_MPI(MPI_Scan(own.data(), all.data(), count, type, op, comm));
    expect_run(rank);
    EXPECT_MPI(MPI_Exscan(own.data(), all.data(), count, type, op, comm));
    if (rank > 0) expect_run(rank - 1);
    MPI_Type_free(&type);
  }
  MPI_Op_free(&op);
}

// Odd ranks keep their number 8 bytes into the item.
void add_wherever(void* left, void* right, int* /*count*/, MPI_Datatype* type) {
  MPI_Aint start = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_true_extent(*type, &start, &extent);
  static_cast<double*>(right)[start / 8] += static_cast<double*>(left)[start / 8];
}

RANKS_TEST(Levels, RanksWithOtherLayoutsGetTheSameBits) {
  MPI_Op op = MPI_OP_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  const int place = rank % 2;
  MPI_Op_create(add_wherever, 1, &op);
  MPI_Type_create_indexed_block(1, 1, &place, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  std::array<double, 2> sum{};
  sum[place] = rank == 0 ? 0x1p53 : 1;
  EXPECT_MPI(MPI_Allreduce(MPI_IN_PLACE, sum.data(), 1, type, op, comm));
  double first = sum[place];
  EXPECT_MPI(MPI_Bcast(&first, 1, MPI_DOUBLE, 0, comm));
  EXPECT_EQ(sum[place], first);
  MPI_Type_free(&type);
  MPI_Op_free(&op);
}

RANKS_TEST(Levels, GatherAndScatter) {
  for (const int count : {1, 100, size > 64 ? 300 : 9000}) {
    const int root = count % size;
    const Ints own = series(count, rank * count);
    Ints all(static_cast<std::size_t>(count) * size);
    Ints back(count);
    ASSERT_MPI(MPI_Gather(own.data(), count, MPI_INT, all.data(), count, MPI_INT, root, comm));
    ASSERT_MPI(MPI_Scatter(all.data(), count, MPI_INT, back.data(), count, MPI_INT, root, comm));
    ASSERT_TRUE(back == own) << count;
    ASSERT_TRUE(rank != root || all == series(count * size, 0)) << count;
    ASSERT_MPI(MPI_Allgather(own.data(), count, MPI_INT, all.data(), count, MPI_INT, comm));
    ASSERT_TRUE(all == series(count * size, 0)) << count;
  }
}

RANKS_TEST(Levels, AllToAll) {
  for (const int count : {1, 70}) {
    const Ints out = series(count * size, rank * count * size);
    Ints in(out.size());
    ASSERT_MPI(MPI_Alltoall(out.data(), count, MPI_INT, in.data(), count, MPI_INT, comm));
    for (int i = 0; i < count * size; ++i)
      ASSERT_EQ(in[i], (i / count * size + rank) * count + i % count);
  }
}

RANKS_TEST(Levels, SparseAndFullAllToAllV) {
  for (const int reach : {1, size}) {
    const auto count_of = [&](int source, int target) {
      return (target - source + size) % size <= reach ? 1 + (source + target) % 3 : 0;
    };
    Ints sent(size);
    Ints received(size);
    for (int other = 0; other < size; ++other) {
      sent[other] = count_of(rank, other);
      received[other] = count_of(other, rank);
    }
    const Ints offsets = series(size, 0, 3);
    const Ints out = series(3 * size, 3 * size * rank);
    Ints in(out.size(), -1);
    ASSERT_MPI(MPI_Alltoallv(out.data(), sent.data(), offsets.data(), MPI_INT, in.data(),
                             received.data(), offsets.data(), MPI_INT, comm));
    for (int i = 0; i < 3 * size; ++i)
      ASSERT_EQ(in[i], i % 3 < received[i / 3] ? 3 * (i / 3 * size + rank) + i % 3 : -1);
  }
}

RANKS_TEST(Levels, ASparseAllToAllVWhoseCountsDisagreeEnds) {
  Ints sent(size);
  const Ints zeros(size);
  sent[size - 1] = rank == 0 ? 1 : 0;
  int in = 0;
  const int code = MPI_Alltoallv(&rank, sent.data(), zeros.data(), MPI_INT, &in, zeros.data(),
                                 zeros.data(), MPI_INT, comm);
  EXPECT_MPI_ERROR(code, rank == size - 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
}

RANKS_TEST(Levels, SplitIntoColumns) {
  MPI_Comm column = MPI_COMM_NULL;
  ASSERT_MPI(MPI_Comm_split(comm, rank % 3, -rank, &column));
  Ints members((size - rank % 3 + 2) / 3);
  EXPECT_MPI(MPI_Allgather(&rank, 1, MPI_INT, members.data(), 1, MPI_INT, column));
  std::ranges::reverse(members);
  EXPECT_EQ(members, series(static_cast<int>(members.size()), rank % 3, 3));
  EXPECT_MPI(MPI_Comm_free(&column));
}

}  // namespace
