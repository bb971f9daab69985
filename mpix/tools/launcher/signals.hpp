// Signal actions for each rank. A signal for one thread, such as a fault, takes the action of that
// thread's rank. One for the process goes on to a thread of every rank.
#pragma once

#include <chrono>
#include <csignal>
#include <functional>
#include <vector>

namespace mpix::launcher {

// Each rank starts with the process's actions.
void begin_signals(int ranks);
// Gives the process its own actions back.
void end_signals();

// As sigaction.
int set_action(int rank, int number, const struct sigaction* action, struct sigaction* old);
// As a rank's kill(getpid(), number). Safe in a signal handler.
void signal_own_process(int rank, int number);
// A rank that waits for a signal may take one that was meant for all. This passes it on.
void took_signal(int rank, siginfo_t& info);
// Before the process ends. If that is in answer to a signal that went to all ranks, waits up to two
// seconds for the others' handlers, which may be writing checkpoints. Safe in a signal handler.
void await_other_handlers();
// In the child of a fork: makes the rank's actions the process's.
void adopt_actions(int rank);

// The threads of a rank, the oldest first. None if it has ended.
using ThreadsOf = std::function<std::vector<pid_t>(int rank)>;

// For the process's main thread: waits for a signal, for wake_main_thread() or for the timeout,
// and passes the signal on to the ranks.
void forward_signal(const ThreadsOf& threads_of, std::chrono::milliseconds timeout);
void wake_main_thread();

}  // namespace mpix::launcher
