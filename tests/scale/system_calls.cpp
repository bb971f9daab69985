// What collectives and waiters ask of the kernel. The program's own definitions hide the C
// library's.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdarg>

#include "tests/harness/harness.hpp"

namespace {

thread_local bool lacks_shared_memory = false;
thread_local int membarriers = 0;

}  // namespace

extern "C" [[gnu::no_sanitize_address]] long syscall(long number, ...) noexcept {
  constinit static std::atomic<long (*)(long, ...)> next = nullptr;
  if (next == nullptr) next = reinterpret_cast<long (*)(long, ...)>(dlsym(RTLD_NEXT, "syscall"));
  va_list list;
  va_start(list, number);
  std::array<long, 6> words{};
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  if (number == SYS_membarrier) ++membarriers;
  return next.load()(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

extern "C" int fallocate(int descriptor, int mode, off_t offset, off_t bytes) {
  if (!lacks_shared_memory)
    return static_cast<int>(syscall(SYS_fallocate, descriptor, mode, offset, bytes));
  errno = ENOSPC;
  return -1;
}

namespace {

RANKS_TEST(Lanes, CollectivesDoWithoutSharedMemoryIfOneTeamLacksIt) {
  lacks_shared_memory = rank == 0;
  for (const int count : {1, 20'000}) {
    std::vector<int> sums(count, rank);
    EXPECT_MPI(MPI_Allreduce(MPI_IN_PLACE, sums.data(), count, MPI_INT, MPI_SUM, comm));
    EXPECT_TRUE(sums == std::vector<int>(count, size * (size - 1) / 2));
  }
  lacks_shared_memory = false;
}

// Where the sender is on another node, the receiver wakes dozens of times to poll the base.
RANKS_TEST(Waiting, TimedWakeUpsInterruptNoOtherCore, .least_ranks = 2) {
  if (rank == size - 1) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    ASSERT_MPI(MPI_Send(nullptr, 0, MPI_INT, 0, 0, comm));
  } else if (rank == 0) {
    membarriers = 0;
    ASSERT_MPI(MPI_Recv(nullptr, 0, MPI_INT, size - 1, 0, comm, MPI_STATUS_IGNORE));
    EXPECT_LE(membarriers, 10);
  }
}

}  // namespace
