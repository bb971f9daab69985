// The asymmetric fence, on Linux's membarrier.
#include "threads/fence.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace mpix::threads {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

void use_membarrier() {
#ifndef __SANITIZE_THREAD__
  if (own_fence_needed != 0 && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
      membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED)) {
    own_fence_needed = 0;
  }
#endif
}

void full_fence() {
#ifdef __SANITIZE_THREAD__
  // The sanitizer rejects a bare fence; its run-time makes this a full one.
  thread_local std::atomic<int> word;
  word.exchange(0);
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

#ifdef __SANITIZE_THREAD__
namespace {
std::atomic<int> other_process;
}

void release_to_other_process() { other_process.fetch_add(1, std::memory_order_release); }
void acquire_from_other_process() { other_process.load(std::memory_order_acquire); }
#endif

void fence_for_all(Reach reach) {
  if (own_fence_needed != 0) return full_fence();
  // The private kind does not reach a producer in another process, and wake-ups get lost.
  membarrier(reach == Reach::node ? MEMBARRIER_CMD_GLOBAL_EXPEDITED
                                  : MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

}  // namespace mpix::threads
