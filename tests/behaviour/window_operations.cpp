// Puts, gets and accumulates.
#include <cstring>

#include "tests/behaviour/windows.hpp"

namespace {

using namespace windows;

RANKS_TEST(WindowOperations, PutsAndGetsOfEverySize) {
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  const int most = size > 8 ? 5000 : 70000;
  for_each_flavor(comm, most + 2, -1, [&](const Window<int>& window) {
    for (const int count : {0, 1, 3, 700, most}) {
      const Ints sent = counting(count, 100 * rank + count);
      Ints back(count + 1, -2);
      ASSERT_MPI(MPI_Win_fence(MPI_MODE_NOPRECEDE, window));
      ASSERT_MPI(
          MPI_Put(sent.data(), count, MPI_INT, next, window.at(next, 1), count, MPI_INT, window));
      ASSERT_MPI(MPI_Win_fence(0, window));
      ASSERT_MPI(
          MPI_Get_c(back.data(), count, MPI_INT, next, window.at(next, 1), count, MPI_INT, window));
      EXPECT_TRUE(std::ranges::equal(window.memory.subspan(1, count),
                                     counting(count, 100 * previous + count)));
      EXPECT_TRUE(window.memory[0] == -1 && window.memory[count + 1] == -1);
      ASSERT_MPI(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
      EXPECT_TRUE(std::equal(sent.begin(), sent.end(), back.begin()) && back[count] == -2);
    }
  });
}

RANKS_TEST(WindowOperations, RanksMayDifferInSizeAndUnit) {
  for (const bool allocated : {false, true}) {
    const int unit = 4 * (1 + rank % 3);
    const int bytes = rank % 4 == 1 ? 0 : 48 * (1 + rank);
    Ints own(bytes / 4 + 1);
    int* base = own.data();
    MPI_Win window = allocated ? ask(MPI_Win_allocate_c, bytes, unit, MPI_INFO_NULL, comm, &base)
                               : ask(MPI_Win_create_c, base, bytes, unit, MPI_INFO_NULL, comm);
    const int next = (rank + 1) % size;
    ASSERT_MPI(MPI_Win_fence(0, window));
    const int last = 48 * (1 + next) / (4 * (1 + next % 3)) - 1;
    if (next % 4 != 1) ASSERT_MPI(MPI_Put_c(&next, 1, MPI_INT, next, last, 1, MPI_INT, window));
    ASSERT_MPI(MPI_Win_fence(0, window));
    if (bytes != 0) EXPECT_EQ(base[(bytes - unit) / 4], rank);
    ASSERT_MPI(MPI_Win_free(&window));
  }
}

RANKS_TEST(WindowOperations, DerivedTypesAtBothEnds) {
  const int next = (rank + 1) % size;
  const int count = 3000;
  // The target's blocks run backwards, and the origin's are irregular.
  const Type backwards = committed(MPI_Type_vector, count / 2, 2, -3, MPI_INT);
  Ints places;
  for (int i = 0; i < count; ++i) places.push_back(2 * i + i % 2 * (i % 3 == 0));
  const Type scattered = committed(MPI_Type_create_indexed_block, count, 1, places.data(), MPI_INT);
  const int top = 3 * (count / 2 - 1);
  const Ints sent = counting(2 * count, 0);
  for_each_flavor(comm, top + 2, -1, [&](const Window<int>& window) {
    Ints back(2 * count, -2);
    Ints old(2 * count, -2);
    const MPI_Aint at = window.at(next, top);
    ASSERT_MPI(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window));
    ASSERT_MPI(MPI_Put(sent.data(), 1, scattered, next, at, 1, backwards, window));
    ASSERT_MPI(MPI_Win_flush(next, window));
    ASSERT_MPI(MPI_Get_accumulate(sent.data(), 1, scattered, old.data(), 1, scattered, next, at, 1,
                                  backwards, MPI_SUM, window));
    ASSERT_MPI(MPI_Win_flush(next, window));
    ASSERT_MPI(MPI_Get(back.data(), count, MPI_INT, next, at, 1, backwards, window));
    ASSERT_MPI(MPI_Win_unlock(next, window));
    Ints expected(top + 2, -1);
    Ints expected_back(2 * count, -2);
    Ints expected_old(2 * count, -2);
    for (int i = 0; i < count; ++i) {
      expected[top - i / 2 * 3 + i % 2] = expected_back[i] = 2 * places[i];
      expected_old[places[i]] = places[i];
    }
    EXPECT_TRUE(back == expected_back && old == expected_old);
    EXPECT_TRUE(window.settled() == expected);
  });
}

RANKS_TEST(WindowOperations, AccumulatesOfAllSizesAreAtomicAgainstEachOther) {
  const int rounds = harness::rounds(100);
  const int count = 5000;
  const std::vector<long> ones(count, 1);
  for_each_flavor(comm, count, 0L, [&](const Window<long>& window) {
    std::vector<long> tickets(rounds);
    ASSERT_MPI(MPI_Win_lock_all(0, window));
    for (long& ticket : tickets) {
      ASSERT_MPI(
          MPI_Fetch_and_op(ones.data(), &ticket, MPI_LONG, 0, window.at(0, 0), MPI_SUM, window));
      ASSERT_MPI(MPI_Accumulate(ones.data(), 1, MPI_LONG, 0, window.at(0, 1), 1, MPI_LONG, MPI_SUM,
                                window));
      ASSERT_MPI(MPI_Accumulate_c(ones.data(), count - 1, MPI_LONG, 0, window.at(0, 1), count - 1,
                                  MPI_LONG, MPI_SUM, window));
    }
    ASSERT_MPI(MPI_Win_unlock_all(window));
    std::vector<long> all(rounds * size);
    ASSERT_MPI(MPI_Allgather(tickets.data(), rounds, MPI_LONG, all.data(), rounds, MPI_LONG, comm));
    std::ranges::sort(all);
    EXPECT_TRUE(std::ranges::equal(all, counting(rounds * size, 0)));
    std::vector<long> expected(count, rank == 0 ? rounds * size : 0);
    expected[1] *= 2;
    EXPECT_TRUE(window.settled() == expected);
  });
}

RANKS_TEST(WindowOperations, AccumulatesOfOneOriginKeepTheirOrder) {
  const int next = (rank + 1) % size;
  const Ints threes(4000, 3);
  for_each_flavor(comm, threes.size(), 0, [&](const Window<int>& window) {
    const MPI_Aint last = window.at(next, 3999);
    const int five = 5;
    const int fifteen = 15;
    std::array seen{-1, -1, -1, -1};
    ASSERT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window));
    ASSERT_MPI(MPI_Accumulate(threes.data(), 4000, MPI_INT, next, window.at(next, 0), 4000, MPI_INT,
                              MPI_REPLACE, window));
    ASSERT_MPI(MPI_Fetch_and_op(&five, &seen[0], MPI_INT, next, last, MPI_PROD, window));
    ASSERT_MPI(MPI_Compare_and_swap(&fifteen, &five, &seen[1], MPI_INT, next, last, window));
    ASSERT_MPI(MPI_Compare_and_swap(&five, &fifteen, &seen[2], MPI_INT, next, last, window));
    ASSERT_MPI(MPI_Get_accumulate_c(nullptr, 0, MPI_INT, &seen[3], 1, MPI_INT, next, last, 1,
                                    MPI_INT, MPI_NO_OP, window));
    ASSERT_MPI(MPI_Win_flush_local(next, window));
    EXPECT_EQ(seen, (std::array{3, 15, 15, 5}));
    ASSERT_MPI(MPI_Win_unlock(next, window));
  });
}

template <class Value>
void check_strided_pairs(MPI_Comm comm, int rank, int size, MPI_Datatype type) {
  struct Pair {
    Value value;
    int index;
  };
  const int count = 1500;
  const auto filled = [](int pairs, int stride, const auto& pair_at) {
    std::vector<unsigned char> bytes(pairs * stride * sizeof(Pair), 0xee);
    for (int i = 0; i < pairs; ++i) {
      const Pair pair = pair_at(i);
      std::memcpy(&bytes[i * stride * sizeof pair], &pair.value, sizeof pair.value);
      std::memcpy(&bytes[i * stride * sizeof pair + offsetof(Pair, index)], &pair.index,
                  sizeof pair.index);
    }
    return bytes;
  };
  const Type strided = committed(MPI_Type_vector, count, 1, 2, type);
  const auto high = filled(count, 2, [](int) { return Pair{999, -1}; });
  const auto own = filled(count, 1, [&](int i) {
    return Pair{static_cast<Value>((rank + i) % size), rank};
  });
  const auto least = [&](int i) { return Pair{0, (size - i % size) % size}; };
  for (const int flavor : {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE}) {
    const Window<unsigned char> window(comm, flavor, high.size(), 0xee);
    auto fetched = filled(count, 1, [](int) { return Pair{}; });
    ASSERT_MPI(MPI_Win_fence(0, window));
    if (rank == size - 1)
      ASSERT_MPI(MPI_Accumulate(high.data(), 1, strided, 0, 0, 1, strided, MPI_REPLACE, window));
    ASSERT_MPI(MPI_Win_fence(0, window));
    ASSERT_MPI(MPI_Accumulate(own.data(), count, type, 0, 0, 1, strided, MPI_MINLOC, window));
    ASSERT_MPI(MPI_Win_fence(0, window));
    ASSERT_MPI(MPI_Get_accumulate(own.data(), count, type, fetched.data(), count, type, 0, 0, 1,
                                  strided, MPI_MINLOC, window));
    ASSERT_MPI(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    // MPICH 4.0.2 writes the padding inside a pair.
    if (!harness::on_endpoints() && sizeof(Value) != sizeof(int)) continue;
    EXPECT_TRUE(fetched == filled(count, 1, least));
    if (rank == 0) EXPECT_TRUE(std::ranges::equal(window.memory, filled(count, 2, least)));
  }
}

// MPICH 3.4.3 crashes here.
RANKS_TEST(WindowHazards, GapsBetweenAndInsidePairsAreNeverData,
           .endpoints_only = MPI_VERSION < 4) {
  check_strided_pairs<float>(comm, rank, size, MPI_FLOAT_INT);
  check_strided_pairs<short>(comm, rank, size, MPI_SHORT_INT);
  check_strided_pairs<double>(comm, rank, size, MPI_DOUBLE_INT);
}

RANKS_TEST(WindowOperations, RequestsMixWithThoseOfMessages) {
  const int next = (rank + 1) % size;
  for_each_flavor(comm, 4, 10, [&](const Window<int>& window) {
    std::array got{-1, -1, -1};
    std::array<MPI_Request, 6> requests{};
    ASSERT_MPI(MPI_Win_lock_all(0, window));
    ASSERT_MPI(MPI_Irecv(&got[0], 1, MPI_INT, next, 0, comm, &requests[0]));
    ASSERT_MPI(
        MPI_Rput(&next, 1, MPI_INT, next, window.at(next, 0), 1, MPI_INT, window, &requests[1]));
    ASSERT_MPI(
        MPI_Rget(&got[1], 1, MPI_INT, next, window.at(next, 1), 1, MPI_INT, window, &requests[2]));
    ASSERT_MPI(MPI_Raccumulate(&next, 1, MPI_INT, next, window.at(next, 2), 1, MPI_INT, MPI_SUM,
                               window, &requests[3]));
    ASSERT_MPI(MPI_Rget_accumulate(&next, 1, MPI_INT, &got[2], 1, MPI_INT, next, window.at(next, 3),
                                   1, MPI_INT, MPI_PROD, window, &requests[4]));
    ASSERT_MPI(MPI_Isend(&rank, 1, MPI_INT, (rank + size - 1) % size, 0, comm, &requests[5]));
    ASSERT_MPI(MPI_Waitall(6, requests.data(), MPI_STATUSES_IGNORE));
    EXPECT_EQ(got, (std::array{next, 10, 10}));
    ASSERT_MPI(MPI_Win_flush_local_all(window));
    ASSERT_MPI(MPI_Win_flush_all(window));
    ASSERT_MPI(MPI_Win_unlock_all(window));
    EXPECT_EQ(window.settled(), (Ints{rank, 10, 10 + rank, 10 * rank}));
  });
}

// MPICH 4.0.2 ends these requests too early.
RANKS_TEST(WindowHazards, ARequestEndsWhenItsBufferIsDoneWith, .endpoints_only = true) {
  const int next = (rank + 1) % size;
  const int count = size > 8 ? 3000 : 90000;
  for_each_flavor(comm, 2 * count, -1, [&](const Window<int>& window) {
    ASSERT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window));
    for (const int stride : {2, 1}) {
      Ints buffer = counting(2 * count, stride);
      MPI_Request request = MPI_REQUEST_NULL;
      const Type type = committed(MPI_Type_vector, count, 1, stride, MPI_INT);
      ASSERT_MPI(
          MPI_Rput_c(buffer.data(), 1, type, next, window.at(next, 0), 1, type, window, &request));
      ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
      std::ranges::fill(buffer, 0);
      ASSERT_MPI(MPI_Win_flush(next, window));
      // The type is freed while the get is under way.
      ASSERT_MPI(MPI_Rget_c(buffer.data(), 1, committed(MPI_Type_dup, type), next,
                            window.at(next, 0), 1, type, window, &request));
      for (int flag = 0; flag == 0;) ASSERT_MPI(MPI_Test(&request, &flag, MPI_STATUS_IGNORE));
      Ints expected(2 * count, 0);
      for (int i = 0; i < count; ++i) expected[i * stride] = stride + i * stride;
      EXPECT_TRUE(buffer == expected);
    }
    ASSERT_MPI(MPI_Win_unlock(next, window));
  });
}

// MPICH 4.0.2 rounds such a base down.
RANKS_TEST(WindowHazards, AWindowMayStartAtAnyInt, .endpoints_only = true) {
  for (int first = 0; first < 5; ++first) {
    Ints memory(8, -1);
    MPI_Win window = ask(MPI_Win_create, &memory[first], 12, 4, MPI_INFO_NULL, comm);
    ASSERT_MPI(MPI_Win_fence(0, window));
    ASSERT_MPI(MPI_Put(&first, 1, MPI_INT, (rank + 1) % size, 1, 1, MPI_INT, window));
    ASSERT_MPI(MPI_Win_fence(0, window));
    ASSERT_MPI(MPI_Win_free(&window));
    Ints expected(8, -1);
    expected[first + 1] = first;
    EXPECT_EQ(memory, expected);
  }
}

// MPICH 4.0.2 refuses the null pointers.
RANKS_TEST(WindowHazards, OperationsOnNobodyNeedNoBuffers, .endpoints_only = true) {
  const Window<int> window(comm, MPI_WIN_FLAVOR_ALLOCATE, 4, 7);
  const int nobody = MPI_PROC_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Win_lock_all(0, window));
  EXPECT_MPI(MPI_Fetch_and_op(nullptr, nullptr, MPI_INT, nobody, 0, MPI_SUM, window));
  EXPECT_MPI(MPI_Compare_and_swap(nullptr, nullptr, nullptr, MPI_INT, nobody, 0, window));
  EXPECT_MPI(MPI_Put(nullptr, 1, MPI_INT, nobody, 0, 1, MPI_INT, window));
  EXPECT_MPI(MPI_Rget(nullptr, 1, MPI_INT, nobody, 0, 1, MPI_INT, window, &request));
  EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_MPI(MPI_Win_flush(nobody, window));
  ASSERT_MPI(MPI_Win_unlock_all(window));
  EXPECT_EQ(window.settled(), Ints(4, 7));
}

RANKS_TEST(WindowOperations, OneAccessMaySpanSeveralAttachments) {
  Ints memory(12, -1);
  MPI_Win window = ask(MPI_Win_create_dynamic, MPI_INFO_NULL, comm);
  for (const int first : {0, 4, 8}) ASSERT_MPI(MPI_Win_attach(window, &memory[first], 8));
  std::vector<MPI_Aint> addresses(size);
  const int* base = memory.data();
  ASSERT_MPI(MPI_Allgather(&base, 1, MPI_AINT, addresses.data(), 1, MPI_AINT, comm));
  const int next = (rank + 1) % size;
  const Ints sent = counting(6, 0);
  ASSERT_MPI(MPI_Win_fence(0, window));
  ASSERT_MPI(MPI_Put(sent.data(), 6, MPI_INT, next, addresses[next], 1,
                     committed(MPI_Type_vector, 3, 2, 4, MPI_INT), window));
  ASSERT_MPI(MPI_Win_fence(0, window));
  EXPECT_EQ(memory, (Ints{0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1}));
  for (const int first : {4, 0, 8}) ASSERT_MPI(MPI_Win_detach(window, &memory[first]));
  ASSERT_MPI(MPI_Win_free(&window));
}

}  // namespace
