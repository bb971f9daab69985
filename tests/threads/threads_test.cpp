// The biased lock and the doorbell, with membarrier and with ordinary fences.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <mutex>
#include <random>
#include <thread>

#include "threads/biased_lock.hpp"
#include "threads/doorbell.hpp"

namespace mpix::threads {
namespace {

using namespace std::chrono_literals;

// False if the kernel, or the sanitizer, allows no membarrier.
bool choose_fences(bool asymmetric) {
  own_fence_needed = 1;
  if (asymmetric) use_membarrier();
  return asymmetric == (own_fence_needed == 0);
}

class Fences : public testing::TestWithParam<bool> {
  void SetUp() override {
    if (!choose_fences(GetParam())) GTEST_SKIP() << "no membarrier";
  }
};
INSTANTIATE_TEST_SUITE_P(, Fences, testing::Bool(),
                         [](const auto& info) { return info.param ? "membarrier" : "ordinary"; });

class Bias : public testing::Test {
  void SetUp() override {
    if (!choose_fences(true)) GTEST_SKIP() << "no membarrier";
  }
};

void enter(BiasedLock& lock, std::uint32_t times = 1) {
  for (; times > 0; --times) const std::lock_guard guard(lock);
}
void earn_bias(BiasedLock& lock) { enter(lock, BiasedLock::entries_for_bias + 1); }

bool helper_gets(BiasedLock& lock) {
  bool entered = false;
  std::jthread([&] {
    const Helping helping;
    entered = std::unique_lock(lock, std::try_to_lock).owns_lock();
  }).join();
  return entered;
}

TEST_F(Bias, IsEarnedLostAndEarnedAgain) {
  BiasedLock lock(true);
  enter(lock, BiasedLock::entries_for_bias);
  EXPECT_FALSE(lock.biased_to_caller());
  enter(lock);
  EXPECT_TRUE(lock.biased_to_caller());

  std::jthread([&] { enter(lock); }).join();
  enter(lock);
  EXPECT_FALSE(lock.biased_to_caller());
  EXPECT_EQ(lock.handovers(), 2U);
  earn_bias(lock);
  EXPECT_TRUE(lock.biased_to_caller());
}

TEST_F(Bias, IsNotGivenByAnOrdinaryLock) {
  BiasedLock lock(false);
  earn_bias(lock);
  EXPECT_FALSE(lock.biased_to_caller());
}

TEST_F(Bias, ReturnsAtOnceAfterAHelper) {
  BiasedLock lock(true);
  earn_bias(lock);
  EXPECT_TRUE(helper_gets(lock));
  EXPECT_FALSE(lock.biased_to_caller());
  std::jthread([&] {
    const Helping helping;
    earn_bias(lock);
    EXPECT_FALSE(lock.biased_to_caller());
  }).join();
  enter(lock);
  EXPECT_TRUE(lock.biased_to_caller());
  EXPECT_EQ(lock.handovers(), 0U);
}

TEST_F(Bias, IsRevokedOnlyOnceItsThreadHasLeft) {
  BiasedLock lock(true);
  earn_bias(lock);
  std::atomic<bool> entered{false};
  lock.lock();
  std::jthread other([&] {
    const std::lock_guard guard(lock);
    entered = true;
  });
  while (lock.biased_to_caller()) std::this_thread::yield();
  std::this_thread::sleep_for(20ms);
  EXPECT_FALSE(entered);
  lock.unlock();
  other.join();
  EXPECT_TRUE(entered);
}

TEST_F(Bias, OutlivesItsThreadHarmlessly) {
  BiasedLock lock(true);
  for (int i = 0; i < 3; ++i) std::jthread([&] { earn_bias(lock); }).join();
  EXPECT_TRUE(helper_gets(lock));
  earn_bias(lock);
  EXPECT_TRUE(lock.biased_to_caller());
}

TEST_P(Fences, HelperNeitherWaitsNorTakesTheBiasFromAHolder) {
  BiasedLock lock(true);
  earn_bias(lock);
  const std::lock_guard guard(lock);
  EXPECT_FALSE(helper_gets(lock));
  EXPECT_EQ(lock.biased_to_caller(), GetParam());
}

// One thread enters without pause, so that most visitors meet its bias.
TEST_P(Fences, LockExcludes) {
  constexpr int visits = 1500;
  BiasedLock lock(true);
  volatile std::uint64_t counter = 0;
  std::atomic<std::uint64_t> entries{0};
  const auto count = [&] {
    const std::uint64_t before = counter;
    relax();
    counter = before + 1;
  };
  {
    const std::jthread usual([&](const std::stop_token& stop) {
      std::uint64_t own = 0;
      while (!stop.stop_requested()) {
        if (++own % 4096 == 0) std::this_thread::yield();
        const std::lock_guard guard(lock);
        count();
      }
      entries += own;
    });
    const std::jthread sharer([&] {
      for (int i = 0; i < visits; ++i, ++entries) {
        std::this_thread::sleep_for(20us);
        const std::lock_guard guard(lock);
        count();
      }
    });
    const Helping helping;
    for (int i = 0; i < visits; ++i) {
      std::this_thread::sleep_for(20us);
      if (const std::unique_lock guard{lock, std::try_to_lock}) {
        count();
        ++entries;
      }
    }
  }
  EXPECT_EQ(entries, std::uint64_t{counter});
}

// False if the sleep ran to its limit, which no test here should need.
bool woken(Doorbell& doorbell, Doorbell::Ticket ticket, std::chrono::nanoseconds limit = 30s) {
  errno = 0;
  doorbell.sleep(ticket, limit);
  return errno != ETIMEDOUT;
}

TEST_P(Fences, OnlyARingAfterArmingEndsTheSleep) {
  Doorbell doorbell;
  doorbell.ring();
  const auto ticket = doorbell.arm();
  EXPECT_TRUE(doorbell.armed());
  EXPECT_FALSE(woken(doorbell, ticket, 1ms));
  doorbell.ring();
  EXPECT_FALSE(doorbell.armed());
  doorbell.arm();
  EXPECT_TRUE(woken(doorbell, ticket));
}

TEST_P(Fences, ANudgeEndsTheSleepAndKeepsTheTicketValid) {
  Doorbell doorbell;
  const auto ticket = doorbell.arm();
  const std::jthread nudger([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(100us)) doorbell.nudge();
  });
  const auto start = std::chrono::steady_clock::now();
  doorbell.sleep(ticket, 60s);
  EXPECT_LT(std::chrono::steady_clock::now() - start, 60s);
  EXPECT_TRUE(doorbell.armed());
  EXPECT_FALSE(doorbell.rang_since(ticket));
}

struct alignas(cache_line) Player {
  explicit Player(Reach reach = Reach::process) : doorbell(reach) {}

  void give(int value) {
    ball.store(value, std::memory_order_relaxed);
    doorbell.ring();
  }
  bool await(int value) {
    while (true) {
      const auto ticket = doorbell.arm();
      if (ball.load(std::memory_order_relaxed) >= value) return true;
      if (!woken(doorbell, ticket)) return false;
    }
  }

  Doorbell doorbell;
  alignas(cache_line) std::atomic<int> ball{0};
};

// Pauses of random length move the ring across the moment at which the other side arms.
bool rally(Player& own, Player& other, bool serves) {
  std::mt19937 random(serves ? 1 : 2);
  for (int round = 1; round <= 3000; ++round) {
    if (serves) other.give(round);
    for (auto pauses = random() % 64; pauses > 0; --pauses) relax();
    if (!own.await(round)) return false;
    if (!serves) other.give(round);
  }
  return true;
}

TEST_P(Fences, NoWakeUpIsLostBetweenThreads) {
  Player one;
  Player other;
  const std::jthread thread([&] { EXPECT_TRUE(rally(other, one, false)); });
  EXPECT_TRUE(rally(one, other, true));
}

TEST_P(Fences, OneRingWakesEverySleeper) {
  for (int round = 0; round < 50; ++round) {
    Player shared;
    std::vector<std::jthread> sleepers(3);
    for (auto& sleeper : sleepers) sleeper = std::jthread([&] { EXPECT_TRUE(shared.await(1)); });
    std::this_thread::sleep_for(round * 10us);
    shared.give(1);
  }
}

// The child also plays as a process whose kernel refused it membarrier.
TEST_P(Fences, NoWakeUpIsLostBetweenProcesses) {
  for (const bool asymmetric_child : {GetParam(), false}) {
    void* shared = mmap(nullptr, 2 * sizeof(Player), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(shared, MAP_FAILED);
    choose_fences(asymmetric_child);
    auto* childs = new (shared) Player(Reach::node);
    choose_fences(GetParam());
    auto* own = new (childs + 1) Player(Reach::node);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) _exit(choose_fences(asymmetric_child) && rally(*childs, *own, false) ? 0 : 1);
    EXPECT_TRUE(rally(*own, *childs, true));
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    munmap(shared, 2 * sizeof(Player));
  }
}

}  // namespace
}  // namespace mpix::threads
