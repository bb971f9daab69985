// Starts and ends the layer.
#include "core/process/runtime.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "core/communicator/communicator.hpp"
#include "core/diagnosis/checking.hpp"
#include "core/diagnosis/leftovers.hpp"
#include "core/endpoint/waiter.hpp"
#include "core/process/cores.hpp"
#include "core/process/final_attributes.hpp"
#include "core/process/progress.hpp"
#include "core/process/sharing.hpp"
#include "core/process/statistics.hpp"
#include "net/base.hpp"
#include "threads/this_thread.hpp"

namespace mpix::core {
namespace {

Runtime* instance = nullptr;

// The low bits count a process's contexts, and the others name the process.
constexpr int context_count_bits = 40;

struct Introduction {
  std::uint64_t random = 0;
  std::uint64_t node = 0;
  bool bad_setting = false;
  bool has_warnings = false;
  bool checks = false;
  bool binds = false;
};

// Containers on one machine have one boot but their own host names, and cannot share memory.
std::uint64_t node_identity() {
  std::string identity;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), identity);
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return std::hash<std::string>()(identity + host.data());
}

template <class Value>
Value sum_over(MPI_Comm communicator, Value value, MPI_Datatype type) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPIX_BASE(Iallreduce)(MPI_IN_PLACE, &value, 1, type, MPI_SUM, communicator, &request);
  wait_for_base(request);
  return value;
}

}  // namespace

Runtime& runtime() {
  if (instance == nullptr) [[unlikely]] {
    fail(MPI_ERR_OTHER, "endpoints need MPI_Init to have been called, and MPI_Finalize not yet");
  }
  return *instance;
}

bool Runtime::running() { return instance != nullptr; }

void wait_for_base(MPI_Request request) {
  Waiter waiter(nullptr);
  for (int done = 0;; waiter.pause()) {
    check_code(MPIX_BASE(Test)(&request, &done, MPI_STATUS_IGNORE));
    if (done != 0) return;
    sched_yield();
  }
}

bool Runtime::has_one_user_thread() const { return threads::count_threads() == base_threads_ + 2; }

void Runtime::start(int base_threads) {
  instance = new Runtime;
  instance->base_threads_ = base_threads;
  learn_predefined_datatypes();
  MPIX_BASE(Comm_dup)(MPI_COMM_SELF, &instance->self_);
  MPIX_BASE(Comm_set_errhandler)(instance->self_, MPI_ERRORS_RETURN);
  instance->meet_others();

  // The first attribute to be set is the last to be deleted.
  int key = MPI_KEYVAL_INVALID;
  const auto finish = [](MPI_Comm, int, void*, void*) {
    instance->finish();
    delete std::exchange(instance, nullptr);
    return MPI_SUCCESS;
  };
  MPIX_BASE(Comm_create_keyval)(MPI_COMM_NULL_COPY_FN, finish, &key, nullptr);
  MPIX_BASE(Comm_set_attr)(MPI_COMM_SELF, key, nullptr);
  // The base may have set it through our entry point, but this one is the base's to delete.
  forget_final_attribute(MPI_COMM_SELF, key);
  MPIX_BASE(Comm_free_keyval)(&key);
}

void Runtime::meet_others() {
  std::string complaint;
  try {
    settings_ = read_settings(environ);
  } catch (const Error& error) {
    complaint = error.what();
  }
  int rank = 0;
  MPIX_BASE(Comm_rank)(MPI_COMM_WORLD, &rank);
  MPIX_BASE(Comm_size)(MPI_COMM_WORLD, &place_.processes);
  std::random_device random;
  const Introduction own{std::uint64_t{random()} << 32 | random(),
                         node_identity(),
                         !complaint.empty(),
                         !settings_.warnings.empty(),
                         settings_.check,
                         settings_.bind_to_cores};
  std::vector<Introduction> all(place_.processes);
  std::array<MPI_Request, 2> requests{};
  MPIX_BASE(Comm_idup)(MPI_COMM_WORLD, &world_, &requests[0]);
  MPIX_BASE(Iallgather)
  (&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD, &requests[1]);
  for (const MPI_Request request : requests) wait_for_base(request);
  tunnel_ = std::make_unique<net::tunnel::Tunnel>(world_);

  const auto first_with = [&](auto property) {
    return static_cast<int>(std::find_if(all.begin(), all.end(), property) - all.begin());
  };
  if (first_with(std::mem_fn(&Introduction::has_warnings)) == rank) {
    for (const std::string& warning : settings_.warnings) warn(warning);
  }
  if (const int first = first_with(std::mem_fn(&Introduction::bad_setting));
      first < place_.processes) {
    // An error of MPI_Init is fatal. Unlike an abort, this way out cannot lose the message.
    if (first == rank) warn(complaint);
    MPIX_BASE(Comm_free)(&world_);
    MPIX_BASE(Comm_free)(&self_);
    MPIX_BASE(Finalize)();
    std::exit(EXIT_FAILURE);
  }

  checking = first_with(std::mem_fn(&Introduction::checks)) < place_.processes;

  const auto on_node = [&](const Introduction& other) { return other.node == own.node; };
  place_.job = all[0].random;
  place_.process = net::Process{rank};
  place_.node = net::Process{first_with(on_node)};
  place_.node_processes = static_cast<int>(std::count_if(all.begin(), all.end(), on_node));
  place_.index_in_node = static_cast<int>(std::count_if(all.begin(), all.begin() + rank, on_node));
  if (first_with(std::mem_fn(&Introduction::binds)) < place_.processes) {
    place_.cores = claim_cores(world_, place_, own.binds);
  }
}

Transports& Runtime::transports() {
  std::call_once(transports_made_,
                 [&] { transports_ = std::make_unique<Transports>(settings_, place_, *tunnel_); });
  return *transports_;
}

Context Runtime::new_contexts(int count) {
  const std::uint64_t first = contexts_.fetch_add(context_stride * count);
  return Context{static_cast<std::uint64_t>(place_.process) << context_count_bits | first};
}

void Runtime::at_finalize(std::function<void()> action) {
  const std::lock_guard lock(mutex_);
  final_actions_.push_back(std::move(action));
}

void Runtime::finish() {
  if (checking) {
    // The first round may have begun before another process's last send.
    for (int quiet_rounds = 0; quiet_rounds < 2;) {
      const bool quiet = sum_over(world_, settle_endpoints() ? 1 : 0, MPI_INT) == 0 &&
                         sum_over(world_, tunnel_->balance(), MPI_INT64_T) == 0;
      quiet_rounds = quiet ? quiet_rounds + 1 : 0;
    }
    report_leftovers();
  }
  while (!final_actions_.empty()) {
    const auto action = std::move(final_actions_.back());
    final_actions_.pop_back();
    action();
  }
  // The wait drives the endpoints. Once every process is here, all that was awaited has arrived.
  if (sum_over(world_, transports_ ? 1 : 0, MPI_INT) > 0) {
    Communicator::release_all();
    forget_shared_objects();
    close_all_endpoints();
    print_statistics();
    // The base must not be left with packets that nobody will receive.
    while (sum_over(world_, tunnel_->balance(), MPI_INT64_T) != 0) tunnel_->serve();
    while (!tunnel_->idle()) tunnel_->serve();
  }
  transports_.reset();
  tunnel_.reset();
  free_released_datatypes();
  MPIX_BASE(Comm_free)(&world_);
  MPIX_BASE(Comm_free)(&self_);
}

}  // namespace mpix::core
