// Reads the topology with hwloc.
#include "threads/topology.hpp"

#include <dlfcn.h>
#include <hwloc.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <mutex>
#include <stdexcept>

namespace mpix::threads {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

template <class Function>
Function* find_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// When told to bind, GCC's OpenMP pins the main thread before main() starts. Its places still
// cover what the launcher gave. Unless it was told to, asking could start a run-time too early.
void add_openmp_places(hwloc_bitmap_t set) {
  const auto told = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  if (std::ranges::none_of(told, [](const char* name) { return std::getenv(name) != nullptr; })) {
    return;
  }
  auto* const count_places = find_function<int()>("omp_get_num_places");
  auto* const count_threads = find_function<int(int)>("omp_get_place_num_procs");
  auto* const list_threads = find_function<void(int, int*)>("omp_get_place_proc_ids");
  if (count_places == nullptr || count_threads == nullptr || list_threads == nullptr) return;
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> threads(count_threads(place));
    list_threads(place, threads.data());
    for (const int thread : threads) hwloc_bitmap_set(set, thread);
  }
}

// Smaller is nearer: the hardware threads of the least part of the node that holds both.
int distance(hwloc_topology_t topology, int thread, const std::string& device) {
  for (hwloc_obj_t found = hwloc_get_next_osdev(topology, nullptr); found != nullptr;
       found = hwloc_get_next_osdev(topology, found)) {
    if (found->name == nullptr || device != found->name) continue;
    hwloc_obj_t part = hwloc_get_non_io_ancestor_obj(topology, found);
    while (part->parent != nullptr && hwloc_bitmap_isset(part->cpuset, thread) == 0) {
      part = part->parent;
    }
    return hwloc_bitmap_weight(part->cpuset);
  }
  return hwloc_bitmap_weight(hwloc_get_root_obj(topology)->cpuset);
}

unsigned number_of_ancestor(hwloc_topology_t topology, int thread, hwloc_obj_type_t type) {
  const hwloc_obj* found = hwloc_get_ancestor_obj_by_type(
      topology, type, hwloc_get_pu_obj_by_os_index(topology, thread));
  return found != nullptr ? found->logical_index : 0;
}

}  // namespace

NodeTopology::NodeTopology(Devices devices) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) throw std::bad_alloc();
  topology_.reset(topology, hwloc_topology_destroy);
  // Otherwise hwloc runs this thread on every core in turn, to ask each what it is.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (devices == Devices::find) {
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  }
  if (hwloc_topology_load(topology) != 0) throw std::runtime_error("hwloc cannot read the node");
  const Bitmap set(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  hwloc_get_cpubind(topology, set.get(), HWLOC_CPUBIND_PROCESS);
  add_openmp_places(set.get());
  hwloc_bitmap_and(set.get(), set.get(), hwloc_topology_get_allowed_cpuset(topology));
  std::vector<int> allowed;
  for (int i = hwloc_bitmap_first(set.get()); i >= 0; i = hwloc_bitmap_next(set.get(), i)) {
    allowed.push_back(i);
  }
  allow(allowed);
}

const NodeTopology& NodeTopology::of_process(Devices devices) {
  // Never destroyed: threads may outlive MPI.
  static const NodeTopology* loaded[2] = {};
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const NodeTopology*& wanted = loaded[devices == Devices::find || loaded[1] != nullptr ? 1 : 0];
  if (wanted == nullptr) wanted = new NodeTopology(devices);
  return *wanted;
}

NodeTopology NodeTopology::confined_to(const std::vector<int>& allowed) const {
  NodeTopology confined = *this;
  confined.allow(allowed);
  return confined;
}

// A process whose set is unknown may use the whole node.
void NodeTopology::allow(const std::vector<int>& allowed) {
  hwloc_topology_t topology = topology_.get();
  allowed_.clear();
  cores_.clear();
  node_cores_ = 0;
  hwloc_obj_t last_core = nullptr;
  for (int i = 0; i < hardware_threads(); ++i) {
    hwloc_obj_t thread = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, i);
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
    if (core == nullptr || core != last_core) ++node_cores_;
    last_core = core;
    const int number = static_cast<int>(thread->os_index);
    if (!allowed.empty() && std::ranges::find(allowed, number) == allowed.end()) continue;
    if (cores_.empty() || cores_.back().index != node_cores_ - 1) {
      cores_.push_back({node_cores_ - 1, {}});
    }
    cores_.back().threads.push_back(number);
    allowed_.push_back(number);
  }
  std::ranges::sort(allowed_);
  if (allowed_.empty() && !allowed.empty()) allow({});
}

int NodeTopology::hardware_threads() const {
  return hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_PU);
}

unsigned NodeTopology::package_of(int index) const {
  return number_of_ancestor(topology_.get(), home(index).front(), HWLOC_OBJ_PACKAGE);
}

unsigned NodeTopology::cache_of(int index) const {
  return number_of_ancestor(topology_.get(), home(index).front(), HWLOC_OBJ_L3CACHE);
}

std::vector<int> NodeTopology::nearest_devices(int index,
                                               std::span<const std::string> devices) const {
  std::vector<int> nearest;
  int least = INT_MAX;
  for (int i = 0; i < std::ssize(devices); ++i) {
    const int away = distance(topology_.get(), home(index).front(), devices[i]);
    if (away < least) nearest.clear();
    least = std::min(least, away);
    if (away == least) nearest.push_back(i);
  }
  return nearest;
}

int NodeTopology::device_for(int home, std::span<const std::string> devices, int process,
                             int node_processes) const {
  const std::vector<int> nearest = nearest_devices(home, devices);
  // Processes with cores of their own take turns in the order of those, whatever their ranks.
  const bool cores_are_shared = cores() * node_processes > node_cores_;
  std::size_t turn = cores_are_shared ? process : cores_.front().index / cores();
  // Each earlier home with the same choice has had a turn.
  for (int core = 0; core < std::min(home, cores()); ++core) {
    if (nearest_devices(core, devices) == nearest) turn += (home - core - 1) / cores() + 1;
  }
  return nearest[turn % nearest.size()];
}

}  // namespace mpix::threads
