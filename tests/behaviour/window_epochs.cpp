// Fences, post-start-complete-wait and locks.
#include <thread>

#include "tests/behaviour/windows.hpp"

namespace {

using namespace windows;
using namespace std::chrono_literals;

void put(const int& value, int rank, int index, const Window<int>& window) {
  EXPECT_MPI(MPI_Put(&value, 1, MPI_INT, rank, window.at(rank, index), 1, MPI_INT, window));
}

// Under a lock.
int read_atomically(int rank, int index, const Window<int>& window) {
  int value = -99;
  EXPECT_MPI(
      MPI_Fetch_and_op(nullptr, &value, MPI_INT, rank, window.at(rank, index), MPI_NO_OP, window));
  EXPECT_MPI(MPI_Win_flush(rank, window));
  return value;
}

// Not atomic, so it is right only under an exclusive lock.
void increment(int rank, const Window<int>& window) {
  int value = -1;
  EXPECT_MPI(MPI_Get(&value, 1, MPI_INT, rank, window.at(rank, 0), 1, MPI_INT, window));
  EXPECT_MPI(MPI_Win_flush(rank, window));
  put(++value, rank, 0, window);
  EXPECT_MPI(MPI_Win_flush(rank, window));
}

RANKS_TEST(WindowEpochs, PostStartCompleteWaitInARing) {
  const Group all = group_of(comm);
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  for_each_flavor(comm, 1, -1, [&](const Window<int>& window) {
    for (int round = 0; round < harness::rounds(12) + 2; ++round) {
      const int assertion = round % 3 == 2 ? MPI_MODE_NOCHECK : 0;
      const int value = 1000 * round + rank;
      ASSERT_MPI(MPI_Win_post(subgroup(all, {previous}), assertion, window));
      if (assertion != 0) ASSERT_MPI(MPI_Barrier(comm));
      ASSERT_MPI(MPI_Win_start(subgroup(all, {next}), assertion, window));
      put(value, next, 0, window);
      ASSERT_MPI(MPI_Win_complete(window));
      if (round % 2 == 0) ASSERT_MPI(MPI_Win_wait(window));
      while (round % 2 == 1 && ask(MPI_Win_test, window) == 0) {
      }
      EXPECT_EQ(window.memory[0], 1000 * round + previous);
    }
    ASSERT_MPI(MPI_Win_post(MPI_GROUP_EMPTY, 0, window));
    ASSERT_MPI(MPI_Win_start(MPI_GROUP_EMPTY, 0, window));
    ASSERT_MPI(MPI_Win_complete(window));
    ASSERT_MPI(MPI_Win_wait(window));
  });
}

// MPICH 4.0.2 counts posts, whoever sent them.
RANKS_TEST(WindowHazards, APostForALaterEpochDoesNotOpenThisOne, .least_ranks = 3,
           .endpoints_only = true) {
  const Group all = group_of(comm);
  for_each_flavor(comm, 1, -1, [&](const Window<int>& window) {
    for (int target = 1; target <= 2 && rank == 0; ++target) {
      ASSERT_MPI(MPI_Win_start(subgroup(all, {target}), 0, window));
      put(target, target, 0, window);
      ASSERT_MPI(MPI_Win_complete(window));
    }
    if (rank != 1 && rank != 2) return;
    if (rank == 1) std::this_thread::sleep_for(10ms);
    EXPECT_EQ(std::exchange(window.memory[0], -2), -1);
    ASSERT_MPI(MPI_Win_post(subgroup(all, {0}), 0, window));
    ASSERT_MPI(MPI_Win_wait(window));
    EXPECT_EQ(window.memory[0], rank);
  });
}

RANKS_TEST(WindowHazards, NoAccessBeforeTheTargetsFence, .least_ranks = 2) {
  for_each_flavor(comm, 1, -1, [&](const Window<int>& window) {
    if (rank == 1) std::this_thread::sleep_for(10ms);
    EXPECT_EQ(std::exchange(window.memory[0], -2), -1);
    ASSERT_MPI(MPI_Win_fence(MPI_MODE_NOPRECEDE, window));
    if (rank == 0) put(size, 1, 0, window);
    ASSERT_MPI(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    EXPECT_EQ(window.memory[0], rank == 1 ? size : -2);
  });
}

RANKS_TEST(WindowHazards, AFenceMayOverlapACollectiveOnTheParent) {
  const Window<int> window(comm, MPI_WIN_FLAVOR_CREATE, 1, -1);
  int sum = 1;
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Win_fence(0, window));
  put(size, (rank + 1) % size, 0, window);
  // The ranks differ in which of the two they begin first.
  if (rank % 2 == 0)
    ASSERT_MPI(MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request));
  ASSERT_MPI(MPI_Win_fence(0, window));
  if (rank % 2 == 1)
    ASSERT_MPI(MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request));
  ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_TRUE(sum == size && window.memory[0] == size);
}

RANKS_TEST(WindowEpochs, AnExclusiveLockExcludesAllOthers) {
  const int rounds = harness::rounds(40);
  const int target = size - 1;
  for_each_flavor(comm, 1, 0, [&](const Window<int>& window) {
    for (int round = 0; round < rounds; ++round) {
      ASSERT_MPI(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window));
      increment(target, window);
      increment(target, window);
      ASSERT_MPI(MPI_Win_unlock(target, window));
      const bool all = (round + rank) % 2 == 0;
      ASSERT_MPI(all ? MPI_Win_lock_all(0, window)
                     : MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window));
      EXPECT_EQ(read_atomically(target, 0, window) % 2, 0);
      ASSERT_MPI(all ? MPI_Win_unlock_all(window) : MPI_Win_unlock(target, window));
    }
    EXPECT_EQ(window.settled()[0], rank == target ? 2 * rounds * size : 0);
  });
}

RANKS_TEST(WindowEpochs, SleepersGetALockThatWasHeldForLong, .least_ranks = 2) {
  for_each_flavor(comm, 1, 0, [&](const Window<int>& window) {
    if (rank == 0) ASSERT_MPI(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
    ASSERT_MPI(MPI_Barrier(comm));
    if (rank == 0) {
      std::this_thread::sleep_for(20ms);
      EXPECT_EQ(window.memory[0], 0);
    } else {
      ASSERT_MPI(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
      increment(0, window);
    }
    ASSERT_MPI(MPI_Win_unlock(0, window));
    EXPECT_EQ(window.settled()[0], rank == 0 ? size - 1 : 0);
  });
}

RANKS_TEST(WindowEpochs, SharedLocksAreHeldTogether) {
  for_each_flavor(comm, 1, 5, [&](const Window<int>& window) {
    ASSERT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window));
    EXPECT_EQ(read_atomically(0, 0, window), 5);
    ASSERT_MPI(MPI_Barrier(comm));
    ASSERT_MPI(MPI_Win_unlock(0, window));
  });
}

RANKS_TEST(WindowEpochs, AFlushDoesNotWaitForAnotherThreadsLock, .least_ranks = 2,
           .endpoints_only = true) {
  const Window<int> window(comm, MPI_WIN_FLAVOR_CREATE, 1);
  const int last = size - 1;
  if (rank == 0 || rank == last) ASSERT_MPI(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window));
  ASSERT_MPI(MPI_Barrier(comm));
  std::thread locker([&] {
    if (rank != 0) return;
    EXPECT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, last, 0, window));
    EXPECT_MPI(MPI_Win_unlock(last, window));
  });
  std::this_thread::sleep_for(10ms);
  if (rank == 0) EXPECT_MPI(MPI_Win_flush_all(window));
  EXPECT_MPI(MPI_Barrier(comm));
  if (rank == 0 || rank == last) EXPECT_MPI(MPI_Win_unlock(rank, window));
  locker.join();
}

RANKS_TEST(WindowEpochs, RanksOfANodeShareMemory) {
  for (const char* apart : {"false", "true"}) {
    const Info info = make<Info>(MPI_Info_create);
    ASSERT_MPI(MPI_Info_set(info, "alloc_shared_noncontig", apart));
    // The first rank has no memory, unless it is alone.
    const auto bytes_of = [&](int some) { return some == 0 && size > 1 ? 0 : 16 * (some + 1); };
    int* own = nullptr;
    MPI_Win window = ask(MPI_Win_allocate_shared, bytes_of(rank), 4, info, comm, &own);
    ASSERT_MPI(MPI_Win_lock_all(MPI_MODE_NOCHECK, window));
    if (bytes_of(rank) != 0) *own = rank;
    ASSERT_MPI(MPI_Win_sync(window));
    ASSERT_MPI(MPI_Barrier(comm));
    ASSERT_MPI(MPI_Win_sync(window));
    MPI_Aint bytes = -1;
    LargeUnit unit = -1;
    int* expected = nullptr;
    ASSERT_MPI(MPI_Win_shared_query_c(window, MPI_PROC_NULL, &bytes, &unit, &expected));
    for (int other = size > 1 ? 1 : 0; other < size; ++other) {
      int* theirs = nullptr;
      int narrow_unit = -1;
      ASSERT_MPI(MPI_Win_shared_query(window, other, &bytes, &narrow_unit, &theirs));
      EXPECT_TRUE(bytes == bytes_of(other) && narrow_unit == 4 && *theirs == other);
      if (other <= 1 || apart[0] == 'f') EXPECT_EQ(theirs, expected);
      expected += bytes / 4;
    }
    ASSERT_MPI(MPI_Win_unlock_all(window));
    ASSERT_MPI(MPI_Win_free(&window));
  }
}

RANKS_TEST(WindowHazards, AQueryOfNobodyOnOneRankGivesItsMemory) {
  const Comm alone = make<Comm>(MPI_Comm_split, comm, rank, 0);
  const Window<int> window(alone, MPI_WIN_FLAVOR_SHARED, 4);
  MPI_Aint bytes = 0;
  int unit = 0;
  int* base = nullptr;
  ASSERT_MPI(MPI_Win_shared_query(window, MPI_PROC_NULL, &bytes, &unit, &base));
  EXPECT_TRUE(base == window.memory.data() && bytes == 16);
}

RANKS_TEST(WindowEpochs, ThreadsShareAWindow, .endpoints_only = true) {
  const int rounds = harness::rounds(100);
  const int one = 1;
  for_each_flavor(comm, 1, 0, [&](const Window<int>& window) {
    // All three threads find the lock of their target still untaken.
    ASSERT_MPI(MPI_Win_lock_all(0, window));
    harness::on_threads(3, [&](int) {
      const int next = (rank + 1) % size;
      for (int round = 0, before = -1; round < rounds; ++round) {
        int old = -1;
        EXPECT_MPI(
            MPI_Fetch_and_op(&one, &old, MPI_INT, next, window.at(next, 0), MPI_SUM, window));
        EXPECT_MPI(round % 2 == 0 ? MPI_Win_flush(next, window) : MPI_Win_flush_all(window));
        EXPECT_GT(old, std::exchange(before, old));
      }
    });
    ASSERT_MPI(MPI_Win_unlock_all(window));
    EXPECT_EQ(window.settled()[0], 3 * rounds);
    harness::on_threads(std::min(size, 3), [&](int target) {
      EXPECT_MPI(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window));
      increment(target, window);
      EXPECT_MPI(MPI_Win_unlock(target, window));
    });
    EXPECT_EQ(window.settled()[0], 3 * rounds + (rank < 3 ? size : 0));
  });
}

}  // namespace
