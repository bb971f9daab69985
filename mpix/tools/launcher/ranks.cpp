// The life of a rank, which ends as a process would.
#include "mpix/tools/launcher/ranks.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <mpix/launch.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <latch>

#include "mpix/tools/launcher/output.hpp"
#include "mpix/tools/launcher/signals.hpp"

namespace mpix::launcher {
namespace {

using namespace std::chrono_literals;

struct Job {
  explicit Job(std::deque<Rank>& ranks) : ranks(ranks), started(std::ssize(ranks)) {}

  bool is_forked_child() const { return getpid() != process; }

  const pid_t process = getpid();
  std::deque<Rank>& ranks;
  // The standard input of all ranks but the first.
  const Descriptor no_input{open("/dev/null", O_RDONLY | O_CLOEXEC), "cannot open /dev/null"};
  std::latch started;

  std::mutex mutex;
  std::condition_variable changed;
  std::size_t ended = 0;
  int status = 0;
  // The threads that wait to run their ranks' exit handlers, and whether they may.
  int waiting = 0;
  bool finalized = false;
};

Job* job = nullptr;

// As exit does. fflush(nullptr) would wait for a thread that is reading its input. But a child has
// no such thread, and there fcloseall would rewind the files that other ranks are reading.
void flush_streams() {
  if (job->is_forked_child()) return static_cast<void>(std::fflush(nullptr));
  await_other_handlers();
  fcloseall();
  end_output();
}

// Fortran's run-time closes its files in a destructor. FLUSH would wait for ever if the rank has
// aborted within an I/O statement.
void before_abort() {
  if (Rank* rank = own_rank()) rank->libraries.run_destructors("libgfortran");
  flush_streams();
}

char* read_variable(const char* name) {
  const Rank* rank = own_rank();
  return rank != nullptr ? rank->libc->read_variable(name) : std::getenv(name);
}

// The first step of libc's exit, and of a thread's end. Looked up now, since a thread may end while
// another holds the loader's lock and waits for it.
const auto destroy_thread_locals =
    reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "__call_tls_dtors"));

// Leaves them to the ranks that are running.
void block_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

[[noreturn]] void sleep_for_ever() {
  block_signals();
  for (;;) pause();
}

// Each runs once, even if one of them exits.
void run_exit_handlers(Rank& rank, int status) {
  rank.libc->run_exit_handlers(status);
  rank.libraries.run_destructors();
}

bool answer(int (*question)(int*)) {
  int flag = 0;
  question(&flag);
  return flag != 0;
}

// The call that the calling thread's rank must still make before it ends with that status, if any.
const char* missing_call(int status) {
  int begun = 0, ended = 0;
  MPIX_Launch_sessions(&begun, &ended);
  if (!answer(PMPI_Finalized) && (answer(PMPI_Initialized) || (status != 0 && begun == 0)))
    return "MPI_Finalize";
  return ended < begun ? "MPI_Session_finalize" : nullptr;
}

// Returns false if another thread has ended the rank.
bool note_end(Rank& rank, int status, bool waits) {
  if (rank.ended.exchange(true)) return false;
  flush_lines(rank.index);
  if (const char* call = missing_call(status)) {
    std::fprintf(stderr, "mpix-run: rank %d ended with status %d before %s\n", rank.number, status,
                 call);
    abort_job(std::max(status, EXIT_FAILURE));
  }
  if (!answer(PMPI_Initialized)) MPIX_Launch_withdraw();
  const std::lock_guard lock(job->mutex);
  if (job->status == 0) job->status = status;
  ++job->ended;
  job->waiting += waits ? 1 : 0;
  wake_main_thread();
  return true;
}

// Set while a thread runs exit handlers that the process waits for.
thread_local bool is_awaited = false;

void stop_being_awaited() {
  if (!std::exchange(is_awaited, false)) return;
  const std::lock_guard lock(job->mutex);
  --job->waiting;
  job->changed.notify_all();
}

void end_rank(Rank& rank, int status) {
  status &= 0xff;
  if (job->is_forked_child()) {
    run_exit_handlers(rank, status);
    end_process(status);
  }
  // Its other threads cannot be stopped, so its objects stay until the process ends, unless a
  // handler has yet to finalize.
  const bool waits = rank.thread_count > 1 && answer(PMPI_Finalized) && !is_awaited;
  if (!waits) run_exit_handlers(rank, status);
  rank.libc->flush_standard_streams();
  if (note_end(rank, status, waits) && waits) {
    block_signals();
    std::unique_lock lock(job->mutex);
    job->changed.wait(lock, [] { return job->finalized; });
    lock.unlock();
    is_awaited = true;
    run_exit_handlers(rank, status);
  }
  stop_being_awaited();
}

void* run_rank(void* argument) {
  Rank& rank = *static_cast<Rank*>(argument);
  // The threads that it starts inherit the working directory and the name.
  const bool shares_directory = unshare(CLONE_FS) != 0 && job->ranks.size() > 1;
  rank.main_thread = gettid();
  RankThread thread(&rank);
  thread.enter();
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank.number);
  pthread_setname_np(pthread_self(), ("rank " + std::to_string(rank.number)).c_str());
  // nohup leaves the standard input open for writing only.
  const int mode = fcntl(STDIN_FILENO, F_GETFL);
  const bool has_input = rank.index == 0 && mode >= 0 && (mode & O_ACCMODE) != O_WRONLY;
  const MpixRankStart start{rank.index, rank.libraries.libraries().front().path.c_str(),
                            has_input ? STDIN_FILENO : job->no_input.number(), shares_directory};
  const Arguments arguments{static_cast<int>(rank.arguments.size()), rank.argv.data(),
                            rank.libc->begin(&start)};
  job->started.count_down();
  rank.libraries.run_constructors(arguments);
  exit_own_rank(rank.program->main(arguments.count, arguments.words, arguments.environment));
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
  pthread_attr_setstacksize(&attributes, stack_size() + 2 * margin);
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

void serve_until_all_have_ended() {
  const auto threads_of = [](int index) {
    return rank_at(index).ended ? std::vector<pid_t>() : rank_at(index).threads.ids();
  };
  job->started.wait();
  std::unique_lock lock(job->mutex);
  while (job->ended < job->ranks.size()) {
    lock.unlock();
    forward_signal(threads_of, 100ms);
    flush_old_lines();
    lock.lock();
  }
}

}  // namespace

int rank_count() { return static_cast<int>(job->ranks.size()); }

Rank& rank_at(int index) { return job->ranks[index]; }

Rank* own_rank() {
  const int index = MPIX_Launch_index();
  return index >= 0 ? &rank_at(index) : nullptr;
}

RankThread::RankThread(Rank* rank) : rank_(rank) {
  if (rank_ != nullptr) ++rank_->thread_count;
}

RankThread::~RankThread() {
  if (rank_ == nullptr) return;
  if (entered_) destroy_thread_locals();
  if (--rank_->thread_count == 0) end_rank(*rank_, EXIT_SUCCESS);
  if (entered_ && !job->is_forked_child()) rank_->threads.leave();
}

void RankThread::enter() {
  entered_ = true;
  if (rank_ == nullptr) return;
  rank_->libc->enter_thread();
  // The lock keeps the process from finalizing meanwhile. A forked child may never get it.
  std::unique_lock lock(job->mutex, std::defer_lock);
  if (!job->is_forked_child()) {
    rank_->threads.enter();
    lock.lock();
  }
  MPIX_Launch_join(rank_->index);
}

void exit_own_rank(int status) {
  if (own_rank() == nullptr) return;
  destroy_thread_locals();
  end_rank(*own_rank(), status);
  sleep_for_ever();
}

void exit_at_once(int status) {
  if (own_rank() != nullptr && answer(PMPI_Finalized)) {
    note_end(*own_rank(), status & 0xff, false);
    stop_being_awaited();
    sleep_for_ever();
  }
  await_other_handlers();
  end_output();
  std::_Exit(status);
}

void announce_abort(int status) {
  if (own_rank() == nullptr || own_rank()->ended) return;
  before_abort();
  std::fprintf(stderr, "mpix-run: rank %d called MPI_Abort with status %d\n", own_rank()->number,
               status);
}

void abort_job(int status) {
  flush_streams();
  // The library's, not the one of mpix-run's that announces the call.
  reinterpret_cast<decltype(&PMPI_Abort)>(dlsym(RTLD_NEXT, "PMPI_Abort"))(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

void end_process(int status) {
  if (job != nullptr) flush_streams();
  std::_Exit(status);
}

int run_ranks(std::deque<Rank>& ranks, std::span<char* const> arguments) {
  job = new Job(ranks);
  for (Rank& rank : ranks) {
    rank.program = static_cast<MpixRankProgram*>(rank.libraries.find(MPIX_RANK_PROGRAM_NAME));
    rank.libc = static_cast<MpixRankLibc*>(rank.libraries.find(MPIX_RANK_LIBC_NAME));
    rank.arguments.assign(arguments.begin(), arguments.end());
    for (std::string& argument : rank.arguments) rank.argv.push_back(argument.data());
    rank.argv.push_back(nullptr);
  }
  PMPI_Init(nullptr, nullptr);
  MPIX_Launch_create(rank_count(), before_abort, read_variable);
  begin_output(rank_count());
  begin_signals(rank_count());
  for (Rank& rank : ranks) start(rank);
  serve_until_all_have_ended();
  end_signals();
  flush_streams();
  PMPI_Finalize();
  std::unique_lock lock(job->mutex);
  job->finalized = true;
  job->changed.notify_all();
  job->changed.wait(lock, [] { return job->waiting == 0; });
  return job->status;
}

}  // namespace mpix::launcher
