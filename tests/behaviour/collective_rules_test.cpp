// What holds for collectives beyond their results: order, progress, lifetimes and errors.
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>
#include <thread>

#include "tests/behaviour/collective_cases.hpp"

namespace {

using collective_cases::on_shape;
using collective_cases::Shape;

int sum_below(int count) { return count * (count - 1) / 2; }

int barrier_in_form(int form, MPI_Comm comm) {
  if (form == 0) return MPI_Barrier(comm);
  MPI_Request request = MPI_REQUEST_NULL;
#if MPI_VERSION >= 4
  if (form == 2) {
    EXPECT_MPI(MPI_Barrier_init(comm, MPI_INFO_NULL, &request));
    EXPECT_MPI(MPI_Start(&request));
    EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    return MPI_Request_free(&request);
  }
#endif
  EXPECT_MPI(MPI_Ibarrier(comm, &request));
  return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// All ranks are on one machine, so they share the clock.
double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// On an intercommunicator a rank need wait only for the other group, whose times it learns.
void expect_nobody_leaves_early(MPI_Comm comm, int rank, int size) {
  for (int round = 0; round < 6; ++round) {
    // Long enough for the others to fall asleep.
    if (rank == (size - 1) * round / 5) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    const double entered = now();
    ASSERT_MPI(barrier_in_form(round % 3, comm));
    const double left = now();
    double last_entry = 0;
    ASSERT_MPI(MPI_Allreduce(&entered, &last_entry, 1, MPI_DOUBLE, MPI_MAX, comm));
    EXPECT_GE(left, last_entry) << "round " << round;
  }
}

RANKS_TEST(Barrier, WaitsForEveryone) { expect_nobody_leaves_early(comm, rank, size); }

RANKS_TEST(Barrier, WaitsForTheOtherGroup, .least_ranks = 2) {
  on_shape(comm, Shape::inter,
           [&](MPI_Comm inter, bool) { expect_nobody_leaves_early(inter, rank, size); });
}

// Roots of broadcasts and leaves of reductions run ahead of the others, round the ring of cells.
RANKS_TEST(CollectiveOrder, HoldsOverManyCallsInARow) {
  for (int round = 0; round < harness::rounds(600); ++round) {
    const int root = round / 60 % size;
    const int own = round + rank;
    int result = rank == root ? round : -1;
    if (round / 20 % 3 == 0) {
      ASSERT_MPI(MPI_Bcast(&result, 1, MPI_INT, root, comm));
      ASSERT_EQ(result, round);
    } else if (round / 20 % 3 == 1) {
      ASSERT_MPI(MPI_Reduce(&own, &result, 1, MPI_INT, MPI_SUM, root, comm));
      if (rank == root) ASSERT_EQ(result, round * size + sum_below(size));
    } else {
      ASSERT_MPI(MPI_Allreduce(&own, &result, 1, MPI_INT, MPI_SUM, comm));
      ASSERT_EQ(result, round * size + sum_below(size));
    }
  }
}

std::vector<int> items_from(int first, int count, int step = 1) {
  std::vector<int> items(count);
  for (int i = 0; i < count; ++i) items[i] = first + i * step;
  return items;
}

// One rank's part has `count` items, and each other's has one. So they choose different ways.
void gather_and_scatter_one_long_part(MPI_Comm comm, int rank, int size, int root, int long_rank,
                                      int count) {
  std::vector<int> counts(size, 1);
  std::vector<int> starts(size);
  counts[long_rank] = count;
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
  const std::vector<int> own = items_from(count + starts[rank], counts[rank]);
  std::vector<int> all(count + size - 1);
  ASSERT_MPI(MPI_Gatherv(own.data(), counts[rank], MPI_INT, all.data(), counts.data(),
                         starts.data(), MPI_INT, root, comm));
  if (rank == root) EXPECT_TRUE(all == items_from(count, count + size - 1));
  std::vector<int> back(counts[rank]);
  ASSERT_MPI(MPI_Scatterv(all.data(), counts.data(), starts.data(), MPI_INT, back.data(),
                          counts[rank], MPI_INT, root, comm));
  EXPECT_TRUE(back == own);
}

// The calls share their team's memory, and a writer leaves before its data is read.
RANKS_TEST(CollectiveOrder, HoldsWhileKindsAndSizesChange) {
  constexpr std::array counts{1, 13, 60, 700, 5000, 40'000};
  std::minstd_rand random(size);
  const auto below = [&](std::size_t limit) { return static_cast<int>(random() % limit); };
  for (int round = 0; round < harness::rounds(size <= 16 ? 120 : 20); ++round) {
    const int count = counts[below(counts.size())] + below(3);
    const int root = below(size);
    const int other = below(size);
    const int kind = below(4);
    SCOPED_TRACE(testing::Message() << "round " << round << ", call " << kind << " of " << count);
    std::vector<int> items = items_from(round + rank, count);
    if (kind == 0) {
      ASSERT_MPI(MPI_Bcast(items.data(), count, MPI_INT, root, comm));
      EXPECT_TRUE(items == items_from(round + root, count));
    } else if (kind == 1) {
      ASSERT_MPI(MPI_Allreduce(MPI_IN_PLACE, items.data(), count, MPI_INT, MPI_SUM, comm));
      EXPECT_TRUE(items == items_from(round * size + sum_below(size), count, size));
    } else if (kind == 2) {
      ASSERT_MPI(MPI_Scan(MPI_IN_PLACE, items.data(), count, MPI_INT, MPI_SUM, comm));
      EXPECT_TRUE(items == items_from(round * (rank + 1) + sum_below(rank + 1), count, rank + 1));
    } else {
      gather_and_scatter_one_long_part(comm, rank, size, root, other, count);
    }
  }
}

// Rank 0 starts them all before any other rank starts one.
RANKS_TEST(CollectiveOrder, ManyStartWithoutWaitingAndFinishInAnyOrder) {
  constexpr int count = 40;
  std::array<int, count> values{};
  std::array<MPI_Request, count> requests{};
  if (rank > 0) ASSERT_MPI(MPI_Recv(nullptr, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
  for (int i = 0; i < count; ++i) {
    values[i] = i + rank;
    ASSERT_MPI(i % 3 == 0 ? MPI_Ibcast(&values[i], 1, MPI_INT, i % size, comm, &requests[i])
                          : MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, comm,
                                           &requests[i]));
  }
  for (int other = 1; rank == 0 && other < size; ++other) {
    ASSERT_MPI(MPI_Send(nullptr, 0, MPI_INT, other, 0, comm));
  }
  ASSERT_MPI(MPI_Barrier(comm));
  for (int step = 0; step < count; ++step) {
    const int i = rank % 2 == 0 ? count - 1 - step : step;
    ASSERT_MPI(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    EXPECT_EQ(values[i], i % 3 == 0 ? i + i % size : i * size + sum_below(size));
  }
}

#if MPI_VERSION >= 4
RANKS_TEST(CollectiveOrder, PersistentOnesStartInAnyOrder) {
  std::array<int, 3> values{};
  std::array<MPI_Request, 3> requests{};
  for (int i = 0; i < 3; ++i) {
    ASSERT_MPI(MPI_Allreduce_init(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, comm,
                                  MPI_INFO_NULL, &requests[i]));
  }
  for (int round = 0; round < 12; ++round) {
    for (int step = 0; step < 3; ++step) {
      const int i = (step + rank) % 3;
      values[i] = 100 * i + round;
      ASSERT_MPI(MPI_Start(&requests[i]));
    }
    ASSERT_MPI(MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE));
    for (int i = 0; i < 3; ++i) EXPECT_EQ(values[i], (100 * i + round) * size);
  }
  for (MPI_Request& request : requests) EXPECT_MPI(MPI_Request_free(&request));
}
#endif

RANKS_TEST(CollectiveProgress, GoesOnWhileTheRootBlocksElsewhere, .least_ranks = 2) {
  MPI_Comm other = MPI_COMM_NULL;
  ASSERT_MPI(MPI_Comm_dup(comm, &other));
  std::vector<int> data(100'000, rank == 0 ? 7 : 0);
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Ibcast(data.data(), 100'000, MPI_INT, 0, comm, &request));
  if (rank == 0) ASSERT_MPI(MPI_Barrier(other));
  ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  if (rank != 0) ASSERT_MPI(MPI_Barrier(other));
  EXPECT_TRUE(data == std::vector<int>(100'000, 7));
  EXPECT_MPI(MPI_Comm_free(&other));
}

void add_ends(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < 3 * *count; ++i) {
    if (i % 3 != 1) static_cast<int*>(right)[i] += static_cast<int*>(left)[i];
  }
}

RANKS_TEST(CollectiveLifetimes, TypeOpAndCommunicatorMayBeFreedWhilePending) {
  for (const bool persistent : {false, MPI_VERSION >= 4}) {
    MPI_Comm own = MPI_COMM_NULL;
    MPI_Datatype ends = MPI_DATATYPE_NULL;
    MPI_Op op = MPI_OP_NULL;
    ASSERT_MPI(MPI_Comm_dup(comm, &own));
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Op_create(add_ends, 1, &op);
    std::vector<int> data(300, rank);
    MPI_Request request = MPI_REQUEST_NULL;
    // Rank 0's call cannot finish before it has freed them.
    if (rank == 1 && !persistent)
      ASSERT_MPI(MPI_Recv(nullptr, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
#if MPI_VERSION >= 4
    if (persistent)
      ASSERT_MPI(MPI_Allreduce_init(MPI_IN_PLACE, data.data(), 100, ends, op, own, MPI_INFO_NULL,
                                    &request));
#endif
    if (!persistent)
      ASSERT_MPI(MPI_Iallreduce(MPI_IN_PLACE, data.data(), 100, ends, op, own, &request));
    MPI_Type_free(&ends);
    MPI_Op_free(&op);
    ASSERT_MPI(MPI_Comm_free(&own));
    // Their successors are likely to get the same handles.
    MPI_Type_contiguous(5, MPI_CHAR, &ends);
    MPI_Type_commit(&ends);
    MPI_Op_create([](void*, void*, int*, MPI_Datatype*) {}, 1, &op);
    if (rank == 0 && size > 1 && !persistent) ASSERT_MPI(MPI_Send(nullptr, 0, MPI_INT, 1, 0, comm));
    if (persistent) ASSERT_MPI(MPI_Start(&request));
    ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (persistent) ASSERT_MPI(MPI_Request_free(&request));
    for (int i = 0; i < 300; ++i) ASSERT_EQ(data[i], i % 3 == 1 ? rank : sum_below(size));
    MPI_Type_free(&ends);
    MPI_Op_free(&op);
  }
}

RANKS_TEST(Reductions, GiveEveryRankAndFormTheSameBits) {
  for (const int count : {1, 100, 5000}) {
    std::vector<double> terms(count);
    for (int i = 0; i < count; ++i)
      terms[i] = std::sin(i + 1.0 + rank) * std::pow(10, (rank + i) % 9);
    std::vector<double> sums(count);
    ASSERT_MPI(MPI_Allreduce(terms.data(), sums.data(), count, MPI_DOUBLE, MPI_SUM, comm));
    std::vector<double> firsts = sums;
    ASSERT_MPI(MPI_Bcast(firsts.data(), count, MPI_DOUBLE, 0, comm));
    EXPECT_EQ(sums, firsts);
    if (!harness::on_endpoints()) continue;  // The standard only advises the rest.
    MPI_Request request = MPI_REQUEST_NULL;
    ASSERT_MPI(
        MPI_Iallreduce(MPI_IN_PLACE, terms.data(), count, MPI_DOUBLE, MPI_SUM, comm, &request));
    ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_EQ(sums, terms);
  }
}

// Each op's loop is compared with the base's elsewhere. Here the collective must apply it, to
// every kind of item, in its cells and on its buffers.
RANKS_TEST(Reductions, ApplyEveryPredefinedOp) {
  const auto check = [&](MPI_Datatype type, std::initializer_list<MPI_Op> ops, auto item_of) {
    for (const MPI_Op op : ops) {
      for (const int count : {1, 3, 70}) {
        const auto operand = [&](int of_rank) {
          std::vector<decltype(item_of(0, 0))> items(count);
          for (int i = 0; i < count; ++i) items[i] = item_of((of_rank + i) % 3, of_rank);
          return items;
        };
        auto result = operand(rank);
        ASSERT_MPI(MPI_Allreduce(MPI_IN_PLACE, result.data(), count, type, op, comm));
        auto expected = operand(0);
        for (int other = 1; other < size; ++other) {
          MPI_Reduce_local(operand(other).data(), expected.data(), count, type, op);
        }
        EXPECT_TRUE(result == expected) << "op " << op << ", count " << count;
      }
    }
  };
  check(MPI_UNSIGNED_SHORT,
        {MPI_MAX, MPI_MIN, MPI_SUM, MPI_PROD, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR,
         MPI_BXOR},
        [](int value, int) { return static_cast<unsigned short>(value); });
  check(MPI_LONG_DOUBLE, {MPI_MAX, MPI_SUM}, [](int value, int) { return value - 0.5L; });
  check(MPI_DOUBLE_INT, {MPI_MINLOC, MPI_MAXLOC},
        [](int value, int where) { return std::pair<double, int>(value, where); });
  check(MPI_SHORT_INT, {MPI_MAXLOC},
        [](int value, int where) { return std::pair<short, int>(value, where); });
}

RANKS_TEST(CollectiveErrors, HaveTheStandardClassesAndLeaveTheCommunicatorUsable) {
  std::vector<int> one(size + 1);
  std::vector<int> other(size + 1);
  int* const from = one.data();
  int* const into = other.data();
  const std::vector<int> ones(size, 1);
  const std::vector<int> negative(size, -1);
  const std::vector<int> zeros(size, 0);
  EXPECT_MPI_ERROR(MPI_Bcast(into, 1, MPI_INT, size, comm), MPI_ERR_ROOT);
  EXPECT_MPI_ERROR(MPI_Reduce(from, into, 1, MPI_INT, MPI_SUM, MPI_ROOT, comm), MPI_ERR_ROOT);
  EXPECT_MPI_ERROR(MPI_Gather(from, 1, MPI_INT, into, 1, MPI_INT, -7, comm), MPI_ERR_ROOT);
  EXPECT_MPI_ERROR(MPI_Bcast(into, -1, MPI_INT, 0, comm), MPI_ERR_COUNT);
  EXPECT_MPI_ERROR(
      MPI_Allgatherv(from, 1, MPI_INT, into, negative.data(), zeros.data(), MPI_INT, comm),
      MPI_ERR_COUNT);
  EXPECT_MPI_ERROR(MPI_Reduce_scatter(from, into, negative.data(), MPI_INT, MPI_SUM, comm),
                   MPI_ERR_COUNT);
  EXPECT_MPI_ERROR(MPI_Alltoall(from, 1, MPI_DATATYPE_NULL, into, 1, MPI_INT, comm), MPI_ERR_TYPE);
  EXPECT_MPI_ERROR(MPI_Allreduce(from, into, 1, MPI_INT, MPI_OP_NULL, comm), MPI_ERR_OP);
  EXPECT_MPI_ERROR(MPI_Scan(from, into, 1, MPI_FLOAT, MPI_BAND, comm), MPI_ERR_OP);
  EXPECT_MPI_ERROR(MPI_Allreduce(nullptr, into, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
  EXPECT_MPI_ERROR(MPI_Allreduce(into, into, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
  EXPECT_MPI_ERROR(MPI_Allreduce(from, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
  EXPECT_MPI_ERROR(MPI_Allgather(into + rank, 1, MPI_INT, into, 1, MPI_INT, comm), MPI_ERR_BUFFER);
  EXPECT_MPI_ERROR(MPI_Alltoall(into, 1, MPI_INT, into, 1, MPI_INT, comm), MPI_ERR_BUFFER);
  EXPECT_MPI_ERROR(MPI_Alltoallv(into, ones.data(), zeros.data(), MPI_INT, into, ones.data(),
                                 zeros.data(), MPI_INT, comm),
                   MPI_ERR_BUFFER);
  EXPECT_MPI_ERROR(MPI_Ibarrier(comm, nullptr), MPI_ERR_ARG);
  if (harness::on_endpoints()) {  // MPICH does not check these.
    EXPECT_MPI_ERROR(MPI_Neighbor_allgather(from, 1, MPI_INT, into, 1, MPI_INT, comm),
                     MPI_ERR_TOPOLOGY);
    EXPECT_MPI_ERROR(MPI_Allgatherv(from, 1, MPI_INT, into, nullptr, nullptr, MPI_INT, comm),
                     MPI_ERR_ARG);
  }
  ASSERT_MPI(MPI_Allreduce(&rank, into, 1, MPI_INT, MPI_SUM, comm));
  EXPECT_EQ(*into, sum_below(size));
}

RANKS_TEST(CollectiveErrors, OnIntercommunicators, .least_ranks = 2) {
  on_shape(comm, Shape::inter, [&](MPI_Comm inter, bool) {
    int value = 0;
    EXPECT_MPI_ERROR(MPI_Scan(&rank, &value, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM);
    EXPECT_MPI_ERROR(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, inter),
                     MPI_ERR_BUFFER);
    EXPECT_MPI_ERROR(MPI_Bcast(&value, 1, MPI_INT, size, inter), MPI_ERR_ROOT);
  });
}

// One rank has less room than the others send, with the two sizes on either side of each limit
// between algorithms. The standard lets such a program hang, and so the base is no oracle.
RANKS_TEST(CollectiveErrors, TruncationHangsNobody, .least_ranks = 2, .endpoints_only = true) {
  std::vector<int> from(std::max(2200 * size, 20'000), 1);
  std::vector<int> into(from.size() + 1);
  const auto call = [&](int which, int count, int room, int root) {
    switch (which) {
      case 0: return MPI_Bcast(into.data(), room, MPI_INT, root, comm);
      case 1: return MPI_Allreduce(from.data(), into.data(), room, MPI_INT, MPI_SUM, comm);
      case 2: return MPI_Reduce(from.data(), into.data(), room, MPI_INT, MPI_SUM, root, comm);
      case 3: return MPI_Scan(from.data(), into.data(), room, MPI_INT, MPI_SUM, comm);
      case 4:
        return MPI_Scatter(from.data(), count, MPI_INT, into.data(), room, MPI_INT, root, comm);
      case 5:
        return MPI_Gather(from.data(), count, MPI_INT, into.data(), room, MPI_INT,
                          (root + size - 1) % size, comm);
      case 6: return MPI_Allgather(from.data(), count, MPI_INT, into.data(), room, MPI_INT, comm);
      case 7: return MPI_Alltoall(from.data(), count, MPI_INT, into.data(), room, MPI_INT, comm);
      default:
        return MPI_Reduce_scatter_block(from.data(), into.data(), room, MPI_INT, MPI_SUM, comm);
    }
  };
  int short_rank = 0;
  for (int which = 0; which < 9; ++which) {
    const int large = which < 4 ? 20'000 : size <= 16 ? 2200 : 300;
    for (const auto& [count, less] :
         {std::pair(2, 0), {2, 1}, {100, 2}, {large, 2}, {large, large - 1}}) {
      SCOPED_TRACE(testing::Message() << "call " << which << ": " << less << " of " << count);
      short_rank = (short_rank + 7) % size;
      const int room = rank == short_rank ? less : count;
      int& beyond = into[which >= 5 && which <= 7 ? room * size : room];
      beyond = -1;
      const int error_class =
          harness::error_class(call(which, count, room, (short_rank + 1) % size));
      EXPECT_EQ(beyond, -1);
      if (which == 0 || (which >= 4 && which <= 7)) {
        if (rank == short_rank) EXPECT_EQ(error_class, MPI_ERR_TRUNCATE);
      }
      int failures = error_class != MPI_SUCCESS ? 1 : 0;
      ASSERT_MPI(MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, comm));
      EXPECT_GT(failures, 0);
    }
  }
}

bool threads_form_teams() {
  const char* allowed = std::getenv("MPIX_TRANSPORTS");
  return allowed == nullptr || std::string_view(allowed).find("thread") != std::string_view::npos;
}

// Rank 1 agrees with the root, which leaves because rank 2 does not.
PROCESS_TEST(CollectiveErrors, NobodyWritesToARootThatHasLeft) {
  if (!threads_form_teams()) GTEST_SKIP() << "without the thread transport, no buffer is lent";
  std::array<MPI_Comm, 3> handles{};
  ASSERT_MPI(MPIX_Comm_create_endpoints(MPI_COMM_SELF, 3, MPI_INFO_NULL, handles.data()));
  harness::on_threads(3, [&](int own) {
    constexpr int count = 20'000;
    const std::vector<int> part(count, 1);
    std::vector<int> all(std::size_t{3} * count);
    MPI_Comm_set_errhandler(handles[own], MPI_ERRORS_RETURN);
    EXPECT_MPI_ERROR(MPI_Gather(part.data(), count, MPI_INT, all.data(), count, MPI_INT,
                                own == 2 ? 1 : 0, handles[own]),
                     MPI_ERR_OTHER);
    EXPECT_EQ(all[count], 0);
    EXPECT_MPI(MPI_Comm_free(&handles[own]));
  });
}

PROCESS_TEST(CollectiveErrors, AnOpThatFailsOnOneRankFailsTheCallOnAll) {
  if (!threads_form_teams()) GTEST_SKIP() << "without the thread transport, no buffer is lent";
  std::array<MPI_Comm, 3> handles{};
  ASSERT_MPI(MPIX_Comm_create_endpoints(MPI_COMM_SELF, 3, MPI_INFO_NULL, handles.data()));
  static thread_local bool fails = false;
  const auto function = [](void*, void*, int*, MPI_Datatype*) {
    if (fails) throw std::bad_alloc();
  };
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(function, 1, &op);
  harness::on_threads(3, [&](int own) {
    std::vector<int> items(20'000);
    fails = own == 1;
    MPI_Comm_set_errhandler(handles[own], MPI_ERRORS_RETURN);
    EXPECT_MPI_ERROR(MPI_Allreduce(MPI_IN_PLACE, items.data(), 20'000, MPI_INT, op, handles[own]),
                     fails ? MPI_ERR_NO_MEM : MPI_ERR_OTHER);
    EXPECT_MPI(MPI_Comm_free(&handles[own]));
  });
  MPI_Op_free(&op);
}

// In pairs, 2^53 swallows one of the ones. Taken in a row, they give 2^53, or 2^53 + 4.
PROCESS_TEST(CollectiveOrder, ASmallSumOfFourRanksIsRoundedInPairs) {
  std::array<MPI_Comm, 4> handles{};
  ASSERT_MPI(MPIX_Comm_create_endpoints(MPI_COMM_SELF, 4, MPI_INFO_NULL, handles.data()));
  harness::on_threads(4, [&](int own) {
    for (int round = 0; round < 2; ++round) {
      double sum = own == 0 ? 0x1p53 : 1;
      EXPECT_MPI(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, handles[own]));
      EXPECT_EQ(sum, 0x1p53 + 2);
    }
    EXPECT_MPI(MPI_Comm_free(&handles[own]));
  });
}

}  // namespace
