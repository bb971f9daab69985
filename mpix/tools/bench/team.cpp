// The five modes. This builds on any MPI library, and offers the modes that it can.
#include "mpix/tools/bench/team.hpp"

#include <omp.h>
#include <sched.h>

#include <stdexcept>
#include <thread>

#if __has_include(<mpix/endpoints.h>)
#include <mpix/endpoints.h>
#endif

// Weak, since only some libraries have them.
extern "C" {
[[gnu::weak]] int MPIX_Threadcomm_init(MPI_Comm, int, MPI_Comm*);
[[gnu::weak]] int MPIX_Threadcomm_start(MPI_Comm);
[[gnu::weak]] int MPIX_Threadcomm_finish(MPI_Comm);
[[gnu::weak]] int MPIX_Threadcomm_free(MPI_Comm*);
}

namespace mpix::bench {
namespace {

class Node {
 public:
  explicit Node(int threads) : threads_(threads) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &allowed)) processors_.push_back(processor);
    }
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm_);
    MPI_Comm_rank(comm_, &process_);
    int processes = 0;
    MPI_Comm_size(comm_, &processes);
    if (processes * threads > static_cast<int>(std::thread::hardware_concurrency())) return;

    MPI_Aint bytes = 4096;
    int unit = 1;
    MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, comm_, &line_, &window_);
    MPI_Win_shared_query(window_, 0, &bytes, &unit, &line_);
    if (process_ == 0) *line_ = 0;
    // Rank 1 may be a thread of the first process, or the node's second process.
    int world_rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    second_is_here_ = world_rank == 1 && process_ == 1;
    MPI_Allreduce(MPI_IN_PLACE, &second_is_here_, 1, MPI_INT, MPI_MAX, comm_);
  }
  ~Node() {
    if (window_ != MPI_WIN_NULL) MPI_Win_free(&window_);
    MPI_Comm_free(&comm_);
  }
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  void pin(int thread) const {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(processors_[(process_ * threads_ + thread) % processors_.size()], &one);
    sched_setaffinity(0, sizeof one, &one);
  }

  std::atomic<long>* probe_line(bool second_is_thread) const {
    return second_is_thread || second_is_here_ != 0 ? line_ : nullptr;
  }

 private:
  int threads_;
  std::vector<int> processors_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  int process_ = 0;
  MPI_Win window_ = MPI_WIN_NULL;
  std::atomic<long>* line_ = nullptr;
  int second_is_here_ = 0;
};

std::vector<MPI_Comm> make_communicators(const Options& options) {
  std::vector<MPI_Comm> comms(options.threads);
  if (options.mode == Mode::endpoints) {
    if (MPIX_Comm_create_endpoints == nullptr)
      throw std::runtime_error("this build has no endpoints");
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, options.threads, MPI_INFO_NULL, comms.data());
  } else if (options.mode == Mode::threadcomm) {
    if (MPIX_Threadcomm_init == nullptr)
      throw std::runtime_error("this MPI has no thread communicator");
    MPIX_Threadcomm_init(MPI_COMM_WORLD, options.threads, comms.data());
    comms.assign(options.threads, MPI_Comm{comms[0]});
  } else {
    for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  }
  return comms;
}

// Gives a thread its communicator. A thread's attachment ends with the thread or MPI_Finalize.
std::function<MPI_Comm(int thread)> make_static_endpoints([[maybe_unused]] int count) {
#ifdef MPIX_COMM_TWORLD
  std::vector<MPIX_Endpoint> endpoints(count);
  MPIX_Endpoint_create(count, endpoints.data());
  return [endpoints](int thread) {
    MPIX_Thread_attach(endpoints[thread]);
    return MPIX_COMM_TWORLD;
  };
#else
  throw std::runtime_error("this build has no endpoints");
#endif
}

}  // namespace

void run_team(const Options& options, const std::function<void(const Rank&)>& body) {
  const Node node(options.threads);
  std::vector<MPI_Comm> comms;
  std::function<MPI_Comm(int thread)> communicator_of = [&](int thread) { return comms[thread]; };
  if (options.mode == Mode::attached) {
    communicator_of = make_static_endpoints(options.threads);
  } else {
    comms = make_communicators(options);
  }
  const bool shared_rank = options.mode == Mode::threads;
  omp_set_dynamic(0);
#pragma omp parallel num_threads(options.threads)
  {
    Rank rank;
    rank.thread = omp_get_thread_num();
    rank.comm = communicator_of(rank.thread);
    if (options.pin) node.pin(rank.thread);
    if (options.mode == Mode::threadcomm) MPIX_Threadcomm_start(rank.comm);
    MPI_Comm_rank(rank.comm, &rank.rank);
    MPI_Comm_size(rank.comm, &rank.size);
    rank.teams = shared_rank ? options.threads : 1;
    rank.reports = rank.rank == 0 && rank.thread == 0;
    if (rank.rank < 2 && (!shared_rank || rank.thread == 0)) {
      rank.probe_line = node.probe_line(!shared_rank && options.threads > 1);
    }
    body(rank);
    if (options.mode == Mode::threadcomm) MPIX_Threadcomm_finish(rank.comm);
  }
  if (options.mode == Mode::threadcomm) {
    MPIX_Threadcomm_free(comms.data());
  } else {
    for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
  }
}

}  // namespace mpix::bench
