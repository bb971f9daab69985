// The layer's state in one process, from MPI_Init to MPI_Finalize.
#pragma once

#include <functional>

#include "core/endpoint/key_table.hpp"
#include "core/process/transports.hpp"
#include "net/tunnel/tunnel.hpp"

namespace mpix::core {

class Runtime {
 public:
  // Collective over MPI_COMM_WORLD, once the base is initialised. A bad setting on any process
  // is reported once, and ends them all. The runtime ends when the base's MPI_Finalize deletes the
  // last attribute of MPI_COMM_SELF.
  static void start(int base_threads);
  static bool running();

  const Settings& settings() const { return settings_; }
  const Place& place() const { return place_; }
  // Whether the process has no threads but the caller, the base's and the progress thread.
  bool has_one_user_thread() const;
  // Null until the processes have met.
  net::tunnel::Tunnel* tunnel() { return tunnel_.get(); }
  // Made on first use, so that a program without endpoints opens no device.
  Transports& transports();

  // A private communicator of this process alone, with MPI_ERRORS_RETURN.
  MPI_Comm private_self() const { return self_; }

  // The first of `count` contexts that no process of the job will make again: see context_after().
  Context new_contexts(int count = 1);

  // Runs at finalize, latest first, while endpoints still work.
  void at_finalize(std::function<void()> action);

 private:
  Runtime() = default;
  void meet_others();
  void finish();

  Settings settings_;
  Place place_;
  int base_threads_ = 0;
  MPI_Comm world_ = MPI_COMM_NULL;
  MPI_Comm self_ = MPI_COMM_NULL;
  std::unique_ptr<net::tunnel::Tunnel> tunnel_;
  std::once_flag transports_made_;
  std::unique_ptr<Transports> transports_;
  std::atomic<std::uint64_t> contexts_{0};
  std::mutex mutex_;
  std::vector<std::function<void()>> final_actions_;
};

// Throws unless MPI is initialised through this library, and not yet finalized.
Runtime& runtime();

// A communicator's context leaves room for its channels, and for an intercommunicator's local part.
inline constexpr std::uint64_t context_stride = 16;
constexpr Context context_after(Context first, int index) {
  return Context{static_cast<std::uint64_t>(first) + context_stride * index};
}

// Marks a context that the members of a group each work out. No process makes one with this bit.
inline constexpr std::uint64_t derived_context_bit = std::uint64_t{1} << 62;
constexpr bool is_derived(Context context) {
  return (static_cast<std::uint64_t>(context) & derived_context_bit) != 0;
}

// Waits for a request of the base without hogging the core, which the base's own wait would.
void wait_for_base(MPI_Request request);

}  // namespace mpix::core
