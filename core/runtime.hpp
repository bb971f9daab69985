// Facts about the process, from MPI_Init to MPI_Finalize. core/models/lifecycle.cpp fills them in.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "core/context.hpp"
#include "core/error.hpp"
#include "core/settings.hpp"

namespace mpix::core {

using net::JobPlace;

// Whether MPIX_CHECK is on. It is alike in all processes, since the checks exchange messages.
[[gnu::visibility("hidden")]] inline constinit bool checking = false;

class Runtime {
 public:
  static bool running() { return instance != nullptr; }

  const Settings& settings() const { return settings_; }
  const JobPlace& place() const { return place_; }
  // A private communicator of this process alone, with MPI_ERRORS_RETURN.
  MPI_Comm private_self() const { return self_; }
  // The threads that the base started in MPI_Init.
  int base_threads() const { return base_threads_; }

  // The first of `count` contexts that no process of the job will make again: see context_after().
  Context new_contexts(int count = 1) {
    const std::uint64_t first = contexts_.fetch_add(context_stride * count);
    return Context{static_cast<std::uint64_t>(place_.process) << context_count_bits | first};
  }

  // Runs at finalize, latest first, while endpoints still work.
  void at_finalize(std::function<void()> action) {
    const std::lock_guard lock(mutex_);
    final_actions_.push_back(std::move(action));
  }

 private:
  friend class Lifecycle;
  friend Runtime& runtime();
  static inline Runtime* instance = nullptr;

  Settings settings_;
  JobPlace place_;
  int base_threads_ = 0;
  MPI_Comm self_ = MPI_COMM_NULL;
  std::atomic<std::uint64_t> contexts_{0};
  std::mutex mutex_;
  std::vector<std::function<void()>> final_actions_;
};

// Throws unless MPI is initialised through this library, and not yet finalized.
inline Runtime& runtime() {
  if (!Runtime::running()) [[unlikely]]
    fail(MPI_ERR_OTHER, "endpoints need MPI_Init to have been called, and MPI_Finalize not yet");
  return *Runtime::instance;
}

}  // namespace mpix::core
