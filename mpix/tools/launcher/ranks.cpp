// The life of a rank, which ends as a process would.
#include "mpix/tools/launcher/ranks.hpp"

#include <dlfcn.h>
#include <mpix/launch.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <string>

namespace mpix::launcher {

struct Rank {
  int index = 0;
  Copy copy;
  std::vector<std::string> arguments;
  std::vector<char*> argv;
  std::atomic<int> threads{0};
  std::atomic<std::size_t> destructors_begun{0};
  std::atomic<bool> ended{false};
};

namespace {

struct Job {
  const pid_t process = getpid();
  std::deque<Rank> ranks;
  std::mutex mutex;
  std::condition_variable changed;
  std::size_t ended = 0;
  int status = 0;
};

// Never destroyed: threads of ranks that have ended are still there when the process exits.
Job* job = nullptr;
thread_local Rank* own_rank = nullptr;

// As exit does. fflush(nullptr) would wait for a thread that is reading its input.
void flush_streams() { fcloseall(); }

// The first step of libc's exit, and of a thread's end. Looked up now, since a thread may end while
// another holds the loader's lock and waits for it.
const auto destroy_thread_locals =
    reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "__call_tls_dtors"));

int own_number() {
  int number = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &number);
  return number;
}

// Leaves them to the ranks that are running. Returns the mask that the thread had.
sigset_t block_signals() {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  return before;
}

[[noreturn]] void abort_job(int status) {
  flush_streams();
  PMPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

// Each runs once, even if one of them exits.
void run_exit_handlers(Rank& rank) {
  rank.copy.program->run_exit_handlers();
  const std::span destructors = rank.copy.destructors;
  for (std::size_t begun = 0; (begun = ++rank.destructors_begun) <= destructors.size();)
    destructors[destructors.size() - begun]();
}

bool answer(int (*question)(int*)) {
  int flag = 0;
  question(&flag);
  return flag != 0;
}

void end_rank(Rank& rank, int status) {
  status &= 0xff;
  if (getpid() != job->process) {
    run_exit_handlers(rank);
    end_process(status);
  }
  // Its other threads cannot be stopped, so its objects stay until the process ends, unless a
  // handler has yet to finalize.
  if (rank.threads <= 1 || !answer(MPI_Finalized)) run_exit_handlers(rank);
  if (rank.ended.exchange(true)) return;
  const bool initialised = answer(MPI_Initialized);
  int begun = 0, ended = 0;
  MPIX_Launch_sessions(&begun, &ended);
  const bool early = !answer(MPI_Finalized) && (initialised || (status != 0 && begun == 0));
  if (early || ended < begun) {
    std::fprintf(stderr, "mpix-run: rank %d ended with status %d before %s\n", own_number(), status,
                 early ? "MPI_Finalize" : "MPI_Session_finalize");
    abort_job(std::max(status, EXIT_FAILURE));
  }
  if (!initialised) MPIX_Launch_withdraw();
  const std::lock_guard lock(job->mutex);
  if (job->status == 0) job->status = status;
  ++job->ended;
  job->changed.notify_one();
}

void* run_rank(void* argument) {
  Rank& rank = *static_cast<Rank*>(argument);
  own_rank = &rank;
  RankThread thread;
  thread.enter();
  const int argc = static_cast<int>(rank.arguments.size());
  for (const Constructor constructor : rank.copy.constructors)
    constructor(argc, rank.argv.data(), environ);
  exit_own_rank(rank.copy.program->main(argc, rank.argv.data(), environ));
  return nullptr;
}

// Without a limit, libc would give a thread only 2 MiB.
std::size_t stack_size() {
  constexpr std::size_t without_limit = std::size_t{1} << 30;
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? without_limit : limit.rlim_cur;
}

void start(Rank& rank) {
  // libc takes the thread's static variables out of its stack; the gap is the kernel's own.
  constexpr std::size_t margin = 1 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size() + margin);
  pthread_attr_setguardsize(&attributes, margin);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run_rank, &rank);
  pthread_attr_destroy(&attributes);
  if (error == 0) return;
  std::fprintf(stderr, "mpix-run: cannot start a rank with a stack of %zu KiB (ulimit -s): %s\n",
               stack_size() / 1024, std::strerror(error));
  abort_job(EXIT_FAILURE);
}

}  // namespace

RankThread::RankThread() : rank_(own_rank) {
  if (rank_ != nullptr) ++rank_->threads;
}

RankThread::~RankThread() {
  if (rank_ == nullptr) return;
  if (entered_) destroy_thread_locals();
  if (--rank_->threads == 0) end_rank(*rank_, EXIT_SUCCESS);
}

void RankThread::enter() {
  entered_ = true;
  own_rank = rank_;
  if (rank_ == nullptr) return;
  // Once the rank has ended, its endpoint may go at any moment.
  const std::lock_guard lock(job->mutex);
  if (!rank_->ended) MPIX_Launch_join(rank_->index);
}

void exit_own_rank(int status) {
  if (own_rank == nullptr) return;
  destroy_thread_locals();
  end_rank(*own_rank, status);
  block_signals();
  for (;;) pause();
}

void announce_abort(int status) {
  if (own_rank != nullptr && !own_rank->ended)
    std::fprintf(stderr, "mpix-run: rank %d called MPI_Abort with status %d\n", own_number(),
                 status);
  flush_streams();
}

void end_process(int status) {
  flush_streams();
  std::_Exit(status);
}

int run_ranks(const std::vector<Copy>& copies, std::span<char* const> arguments) {
  job = new Job;
  for (const Copy& copy : copies) {
    Rank& rank = job->ranks.emplace_back();
    rank.index = static_cast<int>(job->ranks.size()) - 1;
    rank.copy = copy;
    rank.arguments.assign(arguments.begin(), arguments.end());
    for (std::string& argument : rank.arguments) rank.argv.push_back(argument.data());
    rank.argv.push_back(nullptr);
  }
  MPI_Init(nullptr, nullptr);
  MPIX_Launch_create(static_cast<int>(copies.size()), flush_streams);
  for (Rank& rank : job->ranks) start(rank);
  const sigset_t signals = block_signals();
  std::unique_lock lock(job->mutex);
  job->changed.wait(lock, [] { return job->ended == job->ranks.size(); });
  lock.unlock();
  pthread_sigmask(SIG_SETMASK, &signals, nullptr);
  flush_streams();
  MPI_Finalize();
  for (Rank& rank : job->ranks) run_exit_handlers(rank);
  return job->status;
}

}  // namespace mpix::launcher
