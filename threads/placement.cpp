// Deals out cores, and binds with hwloc.
#include "threads/placement.hpp"

#include <hwloc.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <map>

namespace mpix::threads {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap bitmap_of(const std::vector<int>& numbers) {
  Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (const int number : numbers) hwloc_bitmap_set(bitmap.get(), number);
  return bitmap;
}

// The processes that were given one mask.
struct Party {
  NodeTopology topology;
  int processes = 0;
  std::vector<int> won;  // indices of its homes
};

// Parties pick in rounds, a core for each of their processes, so that they end with equal shares.
class Dealer {
 public:
  explicit Dealer(std::vector<Party*> parties) : parties_(std::move(parties)) {
    for (const Party* party : parties_) {
      for (const int thread : party->topology.allowed()) demand_[thread].wanted += party->processes;
    }
    std::ranges::stable_sort(parties_, {},
                             [](const Party* party) { return party->topology.cores(); });
  }

  void deal() {
    for (bool first = true; round(first); first = false) {
    }
  }

 private:
  struct Demand {
    int taken = 0;
    int wanted = 0;
    auto operator<=>(const Demand&) const = default;
  };

  // In the first round everybody gets a core, even a taken one.
  bool round(bool first) {
    bool dealt = false;
    for (Party* party : parties_) {
      for (int i = 0; i < party->processes && pick(*party, first); ++i) dealt = true;
    }
    return dealt;
  }

  bool pick(Party& party, bool even_if_taken) {
    std::vector<Demand> demands(party.topology.cores());
    for (int home = 0; home < party.topology.cores(); ++home) {
      for (const int thread : party.topology.home(home)) {
        demands[home] = std::max(demands[home], demand_[thread]);
      }
    }
    const auto least = std::ranges::min_element(demands);
    if (least->taken > 0 && !even_if_taken) return false;
    party.won.push_back(static_cast<int>(least - demands.begin()));
    for (const int thread : party.topology.home(party.won.back())) ++demand_[thread].taken;
    return true;
  }

  std::vector<Party*> parties_;
  std::map<int, Demand> demand_;  // by hardware thread
};

struct Binder {
  NodeTopology topology;
  void (*complain)(int error);
  std::atomic<bool> complained{false};
};

// Never destroyed: threads may outlive MPI.
std::atomic<Binder*> binder{nullptr};
constinit thread_local int bound_core = -1;

}  // namespace

std::vector<int> divide_cores(const NodeTopology& node, std::span<const std::vector<int>> masks,
                              int process) {
  std::map<std::vector<int>, Party> by_mask;
  std::vector<Party*> parties;
  for (const std::vector<int>& mask : masks) {
    if (!by_mask.contains(mask)) {
      parties.push_back(&by_mask.emplace(mask, Party{node.confined_to(mask), 0, {}}).first->second);
    }
    ++by_mask.at(mask).processes;
  }
  Dealer(parties).deal();

  Party& own = by_mask.at(masks[process]);
  std::ranges::sort(own.won);
  const std::size_t place = std::count(masks.begin(), masks.begin() + process, masks[process]);
  const auto start_of = [&](std::size_t index) { return index * own.won.size() / own.processes; };
  std::vector<int> part;
  for (std::size_t i = start_of(place); i < start_of(place + 1); ++i) {
    const std::vector<int>& core = own.topology.home(own.won[i]);
    part.insert(part.end(), core.begin(), core.end());
  }
  std::ranges::sort(part);
  return part;
}

void start_binding(const NodeTopology& topology, void (*complain)(int error)) {
  binder = new Binder{topology, complain};
}

void bind_thread(int home) {
  Binder* const with = binder.load();
  if (with == nullptr || bound_core == home % with->topology.cores()) return;
  bound_core = home % with->topology.cores();
  const Bitmap core = bitmap_of(with->topology.home(home));
  if (hwloc_set_cpubind(with->topology.handle(), core.get(), HWLOC_CPUBIND_THREAD) != 0 &&
      !with->complained.exchange(true)) {
    with->complain(errno);
  }
}

void bind_thread_once(int home) {
  if (bound_core < 0) bind_thread(home);
}

int memory_node(const NodeTopology& topology, int home) {
  const hwloc_obj* thread =
      hwloc_get_pu_obj_by_os_index(topology.handle(), topology.home(home).front());
  return hwloc_bitmap_first(thread->nodeset);
}

// Without HWLOC_MEMBIND_STRICT, binding is Linux's preference. A refusal costs only speed.
MemoryAtHome::MemoryAtHome(const NodeTopology& topology, int home)
    : topology_(topology), home_(home) {
  if (hwloc_get_nbobjs_by_type(topology.handle(), HWLOC_OBJ_NUMANODE) < 2) return;
  constexpr int flags = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET;
  hwloc_membind_policy_t policy{};
  if (hwloc_get_membind(topology.handle(), bitmap_of({}).get(), &policy, flags) != 0 ||
      (policy != HWLOC_MEMBIND_DEFAULT && policy != HWLOC_MEMBIND_FIRSTTOUCH)) {
    return;
  }
  const Bitmap node = bitmap_of({memory_node(topology, home)});
  active_ = hwloc_set_membind(topology.handle(), node.get(), HWLOC_MEMBIND_BIND, flags) == 0;
}

MemoryAtHome::~MemoryAtHome() {
  if (!active_) return;
  hwloc_set_membind(topology_.handle(), hwloc_topology_get_complete_nodeset(topology_.handle()),
                    HWLOC_MEMBIND_DEFAULT, HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET);
}

void MemoryAtHome::keep(std::span<const std::byte> pages) const {
  if (!active_) return;
  const Bitmap node = bitmap_of({memory_node(topology_, home_)});
  hwloc_set_area_membind(topology_.handle(), pages.data(), pages.size(), node.get(),
                         HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET | HWLOC_MEMBIND_MIGRATE);
}

}  // namespace mpix::threads
