// Starts and ends the layer.
#include "core/models/lifecycle.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "core/communicator/communicator.hpp"
#include "core/communicator/sharing.hpp"
#include "core/diagnosis/hooks.hpp"
#include "core/diagnosis/leftovers.hpp"
#include "core/diagnosis/statistics.hpp"
#include "core/models/cores.hpp"
#include "core/progress/registry.hpp"
#include "core/progress/resources.hpp"
#include "core/progress/waiter.hpp"
#include "core/window/window.hpp"
#include "net/base.hpp"

namespace mpix::core {
namespace {

struct ProcessInfo {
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

void Lifecycle::start(int base_threads) {
  install_diagnosis();
  Window::register_packets();
  create_transports();
  Runtime& runtime = *(Runtime::instance = new Runtime);
  runtime.base_threads_ = base_threads;
  learn_predefined_datatypes();
  MPIX_BASE(Comm_dup)(MPI_COMM_SELF, &runtime.self_);
  MPIX_BASE(Comm_set_errhandler)(runtime.self_, MPI_ERRORS_RETURN);
  meet_others(runtime);

  // The first attribute to be set is the last to be deleted.
  int key = MPI_KEYVAL_INVALID;
  const auto on_delete = [](MPI_Comm, int, void*, void*) -> int {
    finish(*Runtime::instance);
    delete std::exchange(Runtime::instance, nullptr);
    return MPI_SUCCESS;
  };
  MPIX_BASE(Comm_create_keyval)(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPIX_BASE(Comm_set_attr)(MPI_COMM_SELF, key, nullptr);
  MPIX_BASE(Comm_free_keyval)(&key);
}

void Lifecycle::meet_others(Runtime& runtime) {
  Settings& settings = runtime.settings_;
  JobPlace& place = runtime.place_;
  std::string complaint = abi::start();
  try {
    settings = read_settings(environ);
  } catch (const Error& error) {
    complaint = error.what();
  }
  int rank = 0;
  MPIX_BASE(Comm_rank)(MPI_COMM_WORLD, &rank);
  MPIX_BASE(Comm_size)(MPI_COMM_WORLD, &place.processes);
  std::random_device random;
  const ProcessInfo own{std::uint64_t{random()} << 32 | random(),
                        node_identity(),
                        !complaint.empty(),
                        !settings.warnings.empty(),
                        settings.check,
                        settings.bind_to_cores};
  std::vector<ProcessInfo> all(place.processes);
  std::array<MPI_Request, 2> requests{};
  MPIX_BASE(Comm_idup)(MPI_COMM_WORLD, &world_, &requests[0]);
  MPIX_BASE(Iallgather)
  (&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD, &requests[1]);
  for (const MPI_Request request : requests) wait_for_base(request);
  transports().start_base(world_);

  const auto first_with = [&](auto property) {
    return static_cast<int>(std::find_if(all.begin(), all.end(), property) - all.begin());
  };
  if (first_with(std::mem_fn(&ProcessInfo::has_warnings)) == rank) {
    for (const std::string& warning : settings.warnings) warn(warning);
  }
  if (const int first = first_with(std::mem_fn(&ProcessInfo::bad_setting));
      first < place.processes) {
    // An error of MPI_Init is fatal. Unlike an abort, this way out cannot lose the message.
    if (first == rank) warn(complaint);
    MPIX_BASE(Comm_free)(&world_);
    MPIX_BASE(Comm_free)(&runtime.self_);
    MPIX_BASE(Finalize)();
    std::exit(EXIT_FAILURE);
  }

  checking = first_with(std::mem_fn(&ProcessInfo::checks)) < place.processes;

  const auto on_node = [&](const ProcessInfo& other) { return other.node == own.node; };
  place.job = all[0].random;
  place.process = net::Process{rank};
  place.node = net::Process{first_with(on_node)};
  place.node_processes = static_cast<int>(std::count_if(all.begin(), all.end(), on_node));
  place.index_in_node = static_cast<int>(std::count_if(all.begin(), all.begin() + rank, on_node));
  if (first_with(std::mem_fn(&ProcessInfo::binds)) < place.processes) {
    place.cores = claim_cores(world_, place, own.binds);
  }
}

void Lifecycle::finish(Runtime& runtime) {
  if (checking) {
    // The first round may have begun before another process's last send.
    for (int quiet_rounds = 0; quiet_rounds < 2;) {
      const bool quiet = sum_over(world_, settle_endpoints() ? 1 : 0, MPI_INT) == 0 &&
                         sum_over(world_, transports().balance(), MPI_INT64_T) == 0;
      quiet_rounds = quiet ? quiet_rounds + 1 : 0;
    }
    report_leftovers();
  }
  while (!runtime.final_actions_.empty()) {
    const auto action = std::move(runtime.final_actions_.back());
    runtime.final_actions_.pop_back();
    action();
  }
  // The wait drives the endpoints. Once every process is here, all that was awaited has arrived.
  if (sum_over(world_, has_resources() ? 1 : 0, MPI_INT) > 0) {
    Window::destroy_all();
    Communicator::release_all();
    forget_shared_objects();
    close_all_endpoints();
    print_statistics();
    // The base must not be left with packets that nobody will receive.
    while (sum_over(world_, transports().balance(), MPI_INT64_T) != 0) transports().serve();
    while (!transports().idle()) transports().serve();
  }
  destroy_transports();
  free_released_datatypes();
  MPIX_BASE(Comm_free)(&world_);
  MPIX_BASE(Comm_free)(&runtime.self_);
}

}  // namespace mpix::core
