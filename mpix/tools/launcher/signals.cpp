// One handler of the process's stands in for those of all ranks.
#include "mpix/tools/launcher/signals.hpp"

#include <fcntl.h>
#include <mpix/launch.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <fstream>
#include <span>

#include "mpix/tools/launcher/loader/descriptor.hpp"
#include "mpix/tools/launcher/output.hpp"

namespace mpix::launcher {
namespace {

// A handler may read one while another thread sets it.
class Action {
 public:
  void set(const struct sigaction& action) {
    std::uint64_t mask = 0;
    std::memcpy(&mask, &action.sa_mask, sizeof mask);
    mask_ = mask;
    flags_ = action.sa_flags;
    handler = action.sa_handler;
  }

  struct sigaction get() const {
    struct sigaction action {};
    const std::uint64_t mask = mask_;
    std::memcpy(&action.sa_mask, &mask, sizeof mask);
    action.sa_flags = flags_;
    action.sa_handler = handler;
    return action;
  }

  std::atomic<sighandler_t> handler{SIG_DFL};

 private:
  std::atomic<int> flags_{0};
  std::atomic<std::uint64_t> mask_{0};  // the kernel's 64 signals
};

using Actions = std::array<Action, NSIG>;
Actions of_process;
std::span<Actions> of_ranks;

// What a handler tells the main thread. Signal 0 only wakes it.
struct Notice {
  siginfo_t info{};
  int sender = -1;  // the rank, if it came from one
  int served = -1;  // a rank that has had it
};
int notices[2] = {-1, -1};  // a pipe

void post(const Notice& notice) { std::ignore = write(notices[1], &notice, sizeof notice); }

// The kernel lets a thread send only SI_QUEUE and its like, so a forwarded signal carries its rank
// and its true code in si_errno, which Linux does not use.
constexpr int forwarded_mark = 1 << 30;
constexpr int code_bias = 256;
constexpr int code_bits = 9;

// The ranks that have yet to answer the last signal that went to all.
std::atomic<int> answers_due{0};
thread_local bool owes_answer = false;

bool is_any_of(int number, std::initializer_list<int> numbers) {
  return std::find(numbers.begin(), numbers.end(), number) != numbers.end();
}
bool is_fault(int number) {
  return is_any_of(number, {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS});
}
bool ignored_by_default(int number) {
  return is_any_of(number, {SIGCHLD, SIGURG, SIGWINCH, SIGCONT});
}
bool stops_by_default(int number) { return is_any_of(number, {SIGTSTP, SIGTTIN, SIGTTOU}); }

bool is_for_one_thread(const siginfo_t& info) {
  return info.si_code == SI_TKILL || info.si_code == SI_TIMER ||
         (info.si_code > 0 && is_fault(info.si_signo)) ||
         (is_any_of(info.si_signo, {SIGPIPE, SIGXFSZ}) && info.si_pid == getpid());
}

void take_default_action(int number) {
  if (ignored_by_default(number)) return;
  if (stops_by_default(number)) return static_cast<void>(raise(SIGSTOP));
  await_other_handlers();
  end_output();
  // It arrives when this handler has returned, so that a core file shows where the thread was.
  signal(number, SIG_DFL);
  raise(number);
}

void take(Action& chosen, siginfo_t* info, void* context) {
  const int number = info->si_signo;
  const struct sigaction action = chosen.get();
  if (action.sa_handler == SIG_IGN && (info->si_code <= 0 || !is_fault(number))) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
    return take_default_action(number);
  // That is the base's handler, which prints a backtrace and ends the process.
  if (action.sa_handler == of_process[number].handler && is_fault(number)) end_output();
  if ((action.sa_flags & SA_RESETHAND) != 0) chosen.handler = SIG_DFL;
  if ((action.sa_flags & SA_NODEFER) != 0) {
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, number);
    pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
  }
  pthread_sigmask(SIG_BLOCK, &action.sa_mask, nullptr);
  if ((action.sa_flags & SA_SIGINFO) != 0) return action.sa_sigaction(number, info, context);
  action.sa_handler(number);
}

// Returns the rank that the signal was forwarded to, or -1, and restores what the sender gave.
int unwrap(siginfo_t& info) {
  if (info.si_code != SI_QUEUE || (info.si_errno & forwarded_mark) == 0) return -1;
  const int carried = std::exchange(info.si_errno, 0) - forwarded_mark;
  info.si_code = carried % (1 << code_bits) - code_bias;
  return carried >> code_bits;
}

void dispatch(int number, siginfo_t* info, void* context) {
  const int error = errno;
  if (const int addressee = unwrap(*info); addressee >= 0) {
    owes_answer = true;
    take(of_ranks[addressee][number], info, context);
    if (std::exchange(owes_answer, false)) --answers_due;
  } else if (is_for_one_thread(*info)) {
    const int rank = MPIX_Launch_index();
    take((rank >= 0 ? of_ranks[rank] : of_process)[number], info, context);
  } else {
    post({*info});
  }
  errno = error;
}

// Whether a call is restarted is the kernel's decision, so there the last rank to ask wins.
int install(int number, int flags) {
  struct sigaction action {};
  action.sa_sigaction = dispatch;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | (flags & (SA_RESTART | SA_NOCLDSTOP));
  return sigaction(number, &action, nullptr);
}

// A thread in sigwait counts as not blocking what it waits for.
bool blocks(pid_t thread, int number) {
  std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
  for (std::string word; status >> word && word != "SigBlk:";) continue;
  std::uint64_t mask = 0;
  return !(status >> std::hex >> mask) || (mask >> (number - 1)) % 2 == 1;
}

void send_to_thread(siginfo_t info, int rank, pid_t thread) {
  info.si_errno = forwarded_mark + (rank << code_bits) + info.si_code + code_bias;
  info.si_code = SI_QUEUE;
  syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, info.si_signo, &info);
}

void send_to_ranks(const Notice& notice, const ThreadsOf& threads_of) {
  const int number = notice.info.si_signo;
  bool process_served = false;
  std::vector<std::pair<int, pid_t>> addressees;
  for (int rank = 0; rank < std::ssize(of_ranks); ++rank) {
    const std::vector<pid_t> threads = threads_of(rank);
    if (threads.empty() || rank == notice.served) continue;
    const sighandler_t handler = of_ranks[rank][number].handler;
    const bool handles = handler != SIG_DFL && handler != SIG_IGN;
    // What one rank sends must not end another that has no handler, as it would not a process.
    if (notice.sender >= 0 && rank != notice.sender &&
        (!handles || handler == of_process[number].handler))
      continue;
    const bool ignores = handler == SIG_IGN || (!handles && ignored_by_default(number));
    if (ignores && !blocks(threads.front(), number)) continue;
    // A handler that the ranks have inherited from the process runs once.
    if (handles && handler == of_process[number].handler && std::exchange(process_served, true))
      continue;
    const auto open = std::find_if(threads.begin(), threads.end(),
                                   [&](pid_t thread) { return !blocks(thread, number); });
    addressees.emplace_back(rank, open != threads.end() ? *open : threads.front());
  }
  answers_due = static_cast<int>(addressees.size());
  for (const auto& [rank, thread] : addressees) send_to_thread(notice.info, rank, thread);
}

void install_all(const Actions& actions) {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction now {};
    const struct sigaction action = actions[number].get();
    if (sigaction(number, nullptr, &now) == 0 && now.sa_sigaction == dispatch)
      sigaction(number, &action, nullptr);
  }
}

}  // namespace

void begin_signals(int ranks) {
  if (pipe2(notices, O_CLOEXEC | O_NONBLOCK) != 0) fail_with_errno("cannot make a pipe");
  of_ranks = {new Actions[ranks], static_cast<std::size_t>(ranks)};
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0) continue;
    of_process[number].set(action);
    for (Actions& actions : of_ranks) actions[number].set(action);
    // Even with no handler, a rank may wait for the signal, or have an unfinished line to write.
    if (is_fault(number) ||
        (action.sa_handler == SIG_DFL && !ignored_by_default(number) && !stops_by_default(number)))
      install(number, SA_RESTART);
  }
}

void end_signals() { install_all(of_process); }

void await_other_handlers() {
  if (!std::exchange(owes_answer, false)) return;
  --answers_due;
  for (int tries = 0; tries < 2000 && answers_due > 0; ++tries) usleep(1000);
}

void adopt_actions(int rank) { install_all(of_ranks[rank]); }

int set_action(int rank, int number, const struct sigaction* action, struct sigaction* old) {
  if (number < 1 || number >= NSIG) return errno = EINVAL, -1;
  Action& own = of_ranks[rank][number];
  const struct sigaction before = own.get();
  if (action != nullptr) {
    const bool handles = action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
    // This also refuses the signals that cannot be caught.
    if ((handles || action->sa_handler != before.sa_handler) &&
        install(number, handles ? action->sa_flags : SA_RESTART) != 0)
      return -1;
    own.set(*action);
  }
  if (old != nullptr) *old = before;
  return 0;
}

void signal_own_process(int rank, int number) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  Notice notice{{}, rank, sigismember(&blocked, number) == 0 ? rank : -1};
  notice.info.si_signo = number;
  notice.info.si_code = SI_USER;
  notice.info.si_pid = getpid();
  notice.info.si_uid = getuid();
  post(notice);
  // POSIX has the sender's handler run before kill returns.
  const sighandler_t handler = of_ranks[rank][number].handler;
  if (notice.served == rank && handler != SIG_IGN) send_to_thread(notice.info, rank, gettid());
}

void took_signal(int rank, siginfo_t& info) {
  if (unwrap(info) < 0 && !is_for_one_thread(info)) post({info, -1, rank});
}

void forward_signal(const ThreadsOf& threads_of, std::chrono::milliseconds timeout) {
  pollfd watched{notices[0], POLLIN, 0};
  poll(&watched, 1, static_cast<int>(timeout.count()));
  Notice notice;
  if (read(notices[0], &notice, sizeof notice) == sizeof notice && notice.info.si_signo != 0)
    send_to_ranks(notice, threads_of);
}

void wake_main_thread() { post({}); }

}  // namespace mpix::launcher
