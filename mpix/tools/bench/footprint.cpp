// The workloads that measure memory, idle time and instructions.
#include <malloc.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

#include "mpix/tools/bench/workloads.hpp"

namespace mpix::bench {
namespace {

using namespace std::chrono_literals;

Sample figure(const char* suffix, double value, const char* unit) {
  return {"", suffix, "any", value, unit};
}

// The process's share of resident memory. Our shared segments are added in full, since what they
// reserve is not resident until it is touched.
double memory_kib() {
  std::ifstream rollup("/proc/self/smaps_rollup");
  for (std::string word; rollup >> word && word != "Pss:";) {
  }
  double kib = 0;
  rollup >> kib;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    struct stat status {};
    if (read_symlink(entry, gone).string().starts_with("/memfd:mpix") &&
        stat(entry.path().c_str(), &status) == 0) {
      kib += static_cast<double>(status.st_blocks) / 2;
    }
  }
  return kib;
}

double sum_over_processes(const Rank& rank, double value) {
  double own = rank.thread == 0 ? value : 0;
  MPI_Allreduce(&own, &value, 1, MPI_DOUBLE, MPI_SUM, rank.comm);
  return value;
}

// Endpoints of the calling thread's own, apart from the run's.
class Extra : public std::vector<MPI_Comm> {
 public:
  explicit Extra(std::size_t count) : vector(count) {
    if (MPIX_Comm_create_endpoints == nullptr)
      throw std::runtime_error("this build has no endpoints");
    MPIX_Comm_create_endpoints(MPI_COMM_SELF, static_cast<int>(count), MPI_INFO_NULL, data());
  }
  ~Extra() {
    for (MPI_Comm& comm : *this) MPI_Comm_free(&comm);
  }
  Extra(const Extra&) = delete;
  Extra& operator=(const Extra&) = delete;
};

std::vector<Sample> memory(const Rank& rank, std::size_t /*size*/) {
  MPI_Barrier(rank.comm);
  return {figure("", sum_over_processes(rank, rank.thread == 0 ? memory_kib() : 0) / 1024, "MiB")};
}

std::vector<Sample> create(const Rank& rank, std::size_t count) {
  if (!rank.reports) return {};
  const double before = memory_kib();
  const double start = MPI_Wtime();
  const Extra endpoints(count);
  const double seconds = MPI_Wtime() - start;
  return {figure(" time", seconds * 1e6 / count, "us"),
          figure(" memory", (memory_kib() - before) / count, "KiB")};
}

std::vector<Sample> blocked(const Rank& rank, std::size_t /*size*/) {
  constexpr auto time = 3s;
  const std::clock_t before = std::clock();
  if (rank.rank == 0) std::this_thread::sleep_for(time);
  MPI_Barrier(rank.comm);
  const double seconds = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  return {figure("", sum_over_processes(rank, 100 * seconds / time.count()), "%")};
}

double heap() { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); }

std::vector<Sample> window_memory(const Rank& rank, std::size_t /*size*/) {
  std::array<MPI_Win, 100> windows{};
  const double before = rank.rank == 0 ? heap() : 0;
  MPI_Barrier(rank.comm);
  for (MPI_Win& window : windows) MPI_Win_create(nullptr, 0, 1, MPI_INFO_NULL, rank.comm, &window);
  MPI_Barrier(rank.comm);
  const double held = rank.rank == 0 ? heap() - before : 0;
  int threads = rank.thread + 1;
  MPI_Allreduce(MPI_IN_PLACE, &threads, 1, MPI_INT, MPI_MAX, rank.comm);
  for (MPI_Win& window : windows) MPI_Win_free(&window);
  return {figure("", held / windows.size() / threads, "B")};
}

// The target sleeps, so that a core is free. The pauses let its progress thread slow down.
std::vector<Sample> passive(const Rank& rank, std::size_t /*size*/) {
  constexpr int rounds = 40;
  constexpr auto pause = 30ms;
  int cell = -1;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, rank.comm, &window);
  std::vector<Sample> samples;
  const int target = rank.size - 1;
  if (rank.rank != 0) std::this_thread::sleep_for((rounds + 10) * pause);
  for (int round = 0; round < rounds && rank.rank == 0; ++round) {
    std::this_thread::sleep_for(pause);
    const double start = MPI_Wtime();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Put(&round, 1, MPI_INT, target, 0, 1, MPI_INT, window);
    MPI_Win_unlock(target, window);
    samples.push_back(figure("", (MPI_Wtime() - start) * 1e6, "us"));
  }
  MPI_Win_free(&window);
  verify(rank.rank != target || cell == rounds - 1);
  return samples;
}

std::vector<Sample> flood(const Rank& rank, std::size_t count) {
  // One thread only: where malloc is replaced, the first call sets up glibc's heap without a lock.
  const double before = rank.rank == 0 ? heap() : 0;
  MPI_Barrier(rank.comm);
  if (rank.rank == 1) {
    for (std::size_t i = 0; i <= count; ++i)
      MPI_Send(&i, sizeof i, MPI_BYTE, 0, i == count ? 1 : 0, rank.comm);
  }
  if (rank.rank != 0) return {};
  std::size_t number = 0;
  MPI_Recv(&number, sizeof number, MPI_BYTE, 1, 1, rank.comm, MPI_STATUS_IGNORE);
  const double held = heap() - before;
  for (std::size_t i = 0; i < count; ++i) {
    MPI_Recv(&number, sizeof number, MPI_BYTE, 1, 0, rank.comm, MPI_STATUS_IGNORE);
    verify(number == i);
  }
  return {figure("", held / count, "B")};
}

struct Batch {
  std::array<double, 64> values{};
  std::array<MPI_Request, 64> requests{};
};

// Callgrind finds the counted calls by the names of this function's instances.
template <bool sending, bool counted>
[[gnu::noinline]] void solo_window(MPI_Comm comm, int peer, Batch& window) {
  asm volatile("" : : "i"(counted));  // The compiler would merge instances that are alike.
  for (std::size_t i = 0; i < window.values.size(); ++i) {
    if constexpr (sending) {
      MPI_Isend(&window.values[i], 1, MPI_DOUBLE, peer, 0, comm, &window.requests[i]);
    } else {
      MPI_Irecv(&window.values[i], 1, MPI_DOUBLE, peer, 0, comm, &window.requests[i]);
    }
  }
  MPI_Waitall(static_cast<int>(window.requests.size()), window.requests.data(),
              MPI_STATUSES_IGNORE);
}

template <bool counted>
void solo_round(const Extra& endpoints, int sender) {
  const int receiver = (sender + 1) % static_cast<int>(endpoints.size());
  Batch out;
  Batch in;
  out.values.fill(sender + 1);
  solo_window<true, counted>(endpoints[sender], receiver, out);
  solo_window<false, counted>(endpoints[receiver], sender, in);
  verify(in.values == out.values);
}

std::vector<Sample> solo(const Rank& rank, std::size_t count) {
  if (!rank.reports) return {};
  const Extra endpoints(count);
  const int size = static_cast<int>(count);
  const int rounds = std::max(2048, size);
  for (int round = 0; round < 8 * size; ++round) solo_round<false>(endpoints, round % size);
  for (int round = 0; round < rounds; ++round) solo_round<true>(endpoints, round % size);
  return {figure(" messages", rounds * Batch().values.size(), "")};
}

}  // namespace

const std::vector<Footprint>& footprint_workloads() {
  static const std::vector<Footprint> all{
      {{"memory", "The memory of the whole job", false}, memory},
      {{"create", "Time and memory for each of N more endpoints"}, create},
      {{"blocked", "The share of one core that ranks use while they wait for seconds", false},
       blocked},
      {{"flood", "The memory held for each of N unexpected messages of 8 bytes"}, flood},
      {{"window-memory", "The heap that a window takes for each rank of a process", false},
       window_memory},
      {{"passive", "Lock, put and unlock on a target that is away from MPI", false}, passive},
      {{"solo", "One thread drives a ring of N endpoints, for counting instructions"}, solo},
  };
  return all;
}

}  // namespace mpix::bench
