// mpix-bench: takes short samples of each workload, and classes each by where the cores were.
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>

#include "mpix/tools/bench/workloads.hpp"

namespace mpix::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::chrono::duration<double, std::nano>;
using namespace std::chrono_literals;

// Short enough that a virtual machine's cores seldom move during one.
constexpr Nanoseconds sample_time = 1500us;
constexpr auto compute_time = 50ms;

// Nanoseconds for one cache line to cross between ranks 0 and 1, with no MPI at all.
double probe(const Rank& rank) {
  constexpr int batches = 5;
  constexpr int trips = 32;
  if (rank.probe_line == nullptr) return 0;
  Nanoseconds best = 1s;
  for (int batch = 0; batch < batches; ++batch) {
    const auto start = Clock::now();
    for (int trip = 0; trip < trips; ++trip) {
      long turn = 0;
      for (int spins = 1;
           (turn = rank.probe_line->load(std::memory_order_relaxed)) % 2 != rank.rank; ++spins) {
        if (spins % 100000 == 0) sched_yield();
      }
      rank.probe_line->store(turn + 1, std::memory_order_relaxed);
    }
    best = std::min<Nanoseconds>(best, Clock::now() - start);
  }
  return best.count() / (2 * trips);
}

long from_first_rank(const Rank& rank, long value) {
  MPI_Bcast(&value, 1, MPI_LONG, 0, rank.comm);
  return value;
}

Nanoseconds time_rounds(const Rank& rank, const Loop& loop, long rounds) {
  MPI_Barrier(rank.comm);
  const auto start = Clock::now();
  for (long i = 0; i < rounds; ++i) loop.round();
  // The slowest pair counts.
  if (rank.size > 2) MPI_Barrier(rank.comm);
  const Nanoseconds time = Clock::now() - start;
  // On some libraries a one-sided call needs its target to be in MPI, so no rank may leave early.
  if (rank.size == 2) MPI_Barrier(rank.comm);
  return time;
}

Sample take_sample(const Rank& rank, const Loop& loop, long rounds) {
  for (const auto end = Clock::now() + compute_time;
       loop.before_sample == Loop::Before::compute && Clock::now() < end;) {
  }
  const double before = probe(rank);
  const Nanoseconds time = time_rounds(rank, loop, rounds);
  const std::string placement =
      rank.probe_line != nullptr ? placement_of(before, probe(rank)) : "any";
  return {"", "", placement, time.count() / (rounds * loop.operations), "ns"};
}

std::vector<Sample> measure(const Rank& rank, const Loop& loop, const Options& options) {
  long rounds = 1;
  // The first trials also warm up, and the best of the others is not misled by a pause.
  Nanoseconds best = 1h;
  for (int trial = 0; trial < 6; ++trial) {
    best = std::min(best, time_rounds(rank, loop, rounds) / rounds);
    rounds = from_first_rank(
        rank, std::max(rank.size > 2 ? 4L : 1L, static_cast<long>(sample_time / best)));
    if (from_first_rank(rank, trial > 0 && best > 4 * sample_time) != 0) break;
  }

  std::vector<Sample> samples;
  const auto end = Clock::now() + std::chrono::duration<double>(options.seconds);
  const auto take = [&] { samples.push_back(take_sample(rank, loop, rounds)); };
  do {
    if (loop.before_sample == Loop::Before::new_thread) {
      if (options.mode == Mode::attached || options.mode == Mode::threadcomm)
        throw std::runtime_error("in this mode a rank cannot pass to a new thread");
      std::thread(take).join();
    } else {
      take();
    }
  } while (from_first_rank(rank, std::ssize(samples) < options.samples && Clock::now() < end) != 0);
  return samples;
}

std::vector<Timed> all_timed_workloads() {
  std::vector<Timed> all = timed_workloads();
  for (const auto& more :
       {message_workloads(), collective_workloads(), window_workloads(), file_workloads()})
    all.insert(all.end(), more.begin(), more.end());
  return all;
}

std::vector<Sample> run_workload(const Rank& rank, const Choice& choice, const Options& options) {
  std::vector<Sample> samples;
  for (const Timed& timed : all_timed_workloads()) {
    if (timed.family.name == choice.family)
      samples = measure(rank, timed.prepare(rank, choice.size), options);
  }
  for (const Footprint& footprint : footprint_workloads()) {
    if (footprint.family.name == choice.family) samples = footprint.measure(rank, choice.size);
  }
  for (Sample& sample : samples) {
    sample.contender = options.label;
    sample.workload.insert(0, choice.name);
  }
  return samples;
}

template <class Action>
void or_abort(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mpix-bench: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
}

void run_rank(const Rank& rank, const Options& options) {
  std::vector<Sample> all;
  std::size_t done = 0;
  for (const Choice& choice : options.workloads) {
    if (rank.reports && !options.quiet) {
      std::fprintf(stderr, "[%zu/%zu] %s\n", ++done, options.workloads.size(), choice.name.c_str());
    }
    const std::vector<Sample> samples = run_workload(rank, choice, options);
    all.insert(all.end(), samples.begin(), samples.end());
  }
  if (!rank.reports) return;
  if (!options.quiet) print_table(all);
  if (!options.json_file.empty()) write_json(all, options.json_file);
  if (!options.csv_file.empty()) write_csv(all, options.csv_file);
}

int run(int argc, char** argv) {
  std::vector<Family> families;
  for (const Timed& timed : all_timed_workloads()) families.push_back(timed.family);
  for (const Footprint& footprint : footprint_workloads()) families.push_back(footprint.family);

  // Processes get the library at its fastest, without its locks. Nothing is printed until it is
  // known who speaks.
  int status = 0;
  const auto early = parse_options(argc, argv, families, 2, false, status);
  const bool locks = early && early->mode == Mode::threads;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, locks ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  int process = 0;
  int processes = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &process);
  MPI_Comm_size(MPI_COMM_WORLD, &processes);

  const auto options = parse_options(argc, argv, families, processes, process == 0, status);
  MPI_Allreduce(MPI_IN_PLACE, &status, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  if (options && status == 0) {
    or_abort([&] {
      run_team(*options, [&](const Rank& rank) { or_abort([&] { run_rank(rank, *options); }); });
    });
  }
  MPI_Finalize();
  return status;
}

}  // namespace
}  // namespace mpix::bench

int main(int argc, char** argv) { return mpix::bench::run(argc, argv); }
