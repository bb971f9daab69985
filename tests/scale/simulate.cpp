// usage: mpix-simulate PROCESSES...
// Runs the library's constructors and collectives as the first process of jobs of those sizes, with
// 128 endpoints in each process. Prints what the tables cost, the collectives' messages in the
// last job, and the cache lines of a meeting in a node.
#include <malloc.h>

#include <cmath>
#include <iostream>
#include <thread>

#include "core/collectives/collectives.hpp"
#include "core/collectives/invocation.hpp"
#include "core/communicator/topology.hpp"
#include "core/constructors/construction.hpp"
#include "core/constructors/split_table.hpp"
#include "core/models/lifecycle.hpp"
#include "core/progress/progress_thread.hpp"
#include "tests/scale/cache_lines.hpp"
#include "tests/scale/simulated_job.hpp"

namespace mpix::simulation {
namespace {

using namespace core;
using Clock = std::chrono::steady_clock;

void require(bool holds, const char* what) {
  if (holds) return;
  std::cerr << "mpix-simulate: " << what << "\n";
  std::abort();
}

double heap_mib() {
  const auto heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / (1 << 20);
}

template <class Step>
double milliseconds_of(Step step) {
  const auto start = Clock::now();
  step();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

class Job {
 public:
  explicit Job(int processes) : processes_(processes), ranks_(processes * endpoints_in_process) {}
  ~Job() {
    for (const auto& own : made_) {
      for (Communicator* communicator : own) communicator->release();
    }
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  void construct() {
    const double heap_before = heap_mib();
    const int width = static_cast<int>(std::sqrt(ranks_));
    const std::array times{create(), on_endpoints([&](Communicator& world) { duplicate(world); }),
                           split([&](int rank) { return rank / width; }) +
                               split([&](int rank) { return rank % width; }),
                           on_endpoints([&](Communicator& world) { make_grid(world); })};
    std::cout << fmt::format("| {} | {:.1f} | {:.0f} | {:.0f} | {:.0f} | {:.0f} |\n", processes_,
                             heap_mib() - heap_before, times[0], times[1], times[2], times[3]);
    for (const auto& own : made_) {
      const int rank = own[0]->rank();
      require(own[2]->size() == width && own[2]->rank() == rank % width, "a row is wrong");
      require(own[3]->size() == (ranks_ - rank % width + width - 1) / width &&
                  own[3]->rank() == rank / width,
              "a column is wrong");
    }
  }

  void count_collectives() {
    std::cout << fmt::format(
        "\n| Collective, with rank 0 as the root | Rounds | Messages |\n|---|--:|--:|\n");
    constexpr std::size_t large = 1 << 20;
    count("barrier", Collective::barrier, 0);
    count("bcast-8", Collective::broadcast, 8);
    count("bcast-1m", Collective::broadcast, large);
    count("reduce-8", Collective::reduce, 8);
    count("allreduce-8", Collective::allreduce, 8);
    agree_on_size(large);
    count("allreduce-1m", Collective::allreduce, large);
    count("scan-8", Collective::scan, 8);
    const std::size_t part = (large + ranks_ - 1) / ranks_;
    agree_on_size(part * ranks_);
    count("reduce-scatter, 1m in all", Collective::reduce_scatter, part);
    // A bundle has a length of two bytes and the part, for each rank.
    for_branches([](int first, int end) {
      script_sized(first, std::vector<std::byte>(std::size_t{3} * (end - first)));
    });
    count("gather-1", Collective::gather, 1);
    count("scatter-1", Collective::scatter, 1);
    count("allgather-1", Collective::allgather, 1);
    count("alltoall-1", Collective::alltoall, 1);
  }

 private:
  // Calls visit(first rank, end) for each branch of the first process in the binomial tree.
  template <class Visit>
  void for_branches(Visit visit) const {
    for (int first = endpoints_in_process; first < ranks_; first *= 2)
      visit(first, std::min(2 * first, ranks_));
  }

  // Before a large reduction. The first of the others to be heard speaks for all.
  void agree_on_size(std::size_t bytes) const {
    std::uint64_t tokens =
        collectives::token_for(Collective::reduce, bytes, bytes) * (ranks_ - endpoints_in_process);
    script(endpoints_in_process, span_of(tokens));
  }

  template <class Step>
  double on_endpoints(Step step) {
    return milliseconds_of([&] {
      std::vector<std::jthread> threads;
      threads.reserve(made_.size());
      for (auto& own : made_) threads.emplace_back([&] { step(*own[0]); });
    });
  }

  void keep(const Communicator& world, Communicator& made) { made_[world.rank()].push_back(&made); }

  double create() {
    const SimulatedParent parent(processes_);
    return milliseconds_of([&] {
      const NewEndpoints made = create_endpoints(parent, {endpoints_in_process, false, {}});
      const auto handler = ErrorHandler::of_base(MPI_COMM_WORLD);
      for (std::size_t i = 0; i < made.endpoints.size(); ++i)
        made_.push_back({&Communicator::create(*made.endpoints[i], made.membership(i), handler)});
    });
  }

  void duplicate(Communicator& world) {
    LocalError error;
    Duplication duplication = core::duplicate(world, error, true);
    run(world, std::move(duplication.task));
    keep(world, duplication.duplicate);
  }

  template <class Color>
  double split(Color color_of) {
    for_branches([&](int first, int end) {
      std::vector<std::byte> packed;
      for (int start = first; start < end; start += endpoints_in_process) {
        std::vector<SplitEntry> entries;
        for (int rank = start; rank < start + endpoints_in_process; ++rank)
          entries.push_back({{}, rank, color_of(rank), rank});
        std::ranges::copy(SplitTable::pack(entries), std::back_inserter(packed));
      }
      script_sized(first, packed);
    });
    return on_endpoints([&](Communicator& world) {
      keep(world, *core::split(world, color_of(world.rank()), world.rank(), {}));
    });
  }

  void make_grid(Communicator& world) {
    const Grid grid(std::array{processes_, 16, 8}, std::array{1, 1, 1}, ranks_, MPI_ERR_ARG);
    Communicator& made = congruent(world, {});
    made.topology = Topology::on_grid(grid, made.rank());
    keep(world, made);
  }

  void count(const char* name, Collective kind, std::size_t bytes) {
    take_traffic();
    on_endpoints([&](Communicator& world) {
      const bool at_root = world.rank() == 0;
      const auto room = [&](bool for_each_rank) {
        return std::vector<std::byte>(bytes * (for_each_rank ? ranks_ : 1));
      };
      auto from = room(kind == Collective::alltoall || kind == Collective::reduce_scatter ||
                       (kind == Collective::scatter && at_root));
      auto into = room(kind == Collective::alltoall || kind == Collective::allgather ||
                       (kind == Collective::gather && at_root));
      const Datatype& type = find_datatype(MPI_BYTE);
      perform(world, {kind, Buffer{from.data(), bytes, &type}, Buffer{into.data(), bytes, &type}, 0,
                      Reduction(MPI_BOR, type)});
    });
    const Traffic traffic = take_traffic();
    std::cout << fmt::format("| {} | {} | {} |\n", name, traffic.rounds, traffic.messages);
  }

  int processes_;
  int ranks_;
  std::vector<std::vector<Communicator*>> made_;  // for each endpoint, in the order of making
};

void print_cache_lines() {
  std::cout << fmt::format(
      "\n| Ranks on 2 x 128 cores | Barrier, allreduce: longest path | across sockets "
      "| Bcast: longest path | across sockets |\n|--:|--:|--:|--:|--:|\n");
  for (int ranks = 16; ranks <= 256; ranks *= 2) {
    const MeetingCost cost = count_cache_lines(ranks);
    std::cout << fmt::format("| {} | {} | {} | {} | {} |\n", ranks, cost.allreduce.on_longest_path,
                             cost.allreduce.across_sockets, cost.broadcast.on_longest_path,
                             cost.broadcast.across_sockets);
  }
}

}  // namespace
}  // namespace mpix::simulation

int main(int argc, char** argv) {
  using namespace mpix::simulation;
  setenv("MPIX_MAX_ENDPOINTS", "256", 1);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  Lifecycle::start(0);
  std::cout << fmt::format(
      "Simulated.\n\n| Processes | Heap, MiB | Creation, ms | Duplicate | Rows and columns "
      "| Cartesian |\n|--:|--:|--:|--:|--:|--:|\n");
  for (int argument = 1; argument < argc; ++argument) {
    const int processes = std::atoi(argv[argument]);
    require(processes >= 2 && processes <= 100'000, "a job has from 2 to 100000 processes");
    Job job(processes);
    job.construct();
    if (argument == argc - 1) job.count_collectives();
  }
  print_cache_lines();
  stop_progress_thread();
  return MPI_Finalize();
}
