// Puts threads and memory at their homes, and divides the cores that processes have in common.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "threads/topology.hpp"

namespace mpix::threads {

// `masks` has the hardware threads that each process of the node was given. Returns the part of
// its mask that `process` keeps. The parts overlap only if there are too few cores for one each,
// and processes with equal masks get runs of neighbouring cores, in their order.
std::vector<int> divide_cores(const NodeTopology& node, std::span<const std::vector<int>> masks,
                              int process);

// Until this is called, the two functions below do nothing. `complain` hears of the first refusal.
void start_binding(const NodeTopology& topology, void (*complain)(int error));
void bind_thread(int home);
// Leaves alone a thread that was bound before.
void bind_thread_once(int home);

// The operating system's number of the NUMA node nearest to a home.
int memory_node(const NodeTopology& topology, int home);

// While this lives, pages that the thread touches or pins for the first time come from the home's
// NUMA node, or from others if that is full. Does nothing on a machine with one such node, or
// under a policy that the user chose.
class MemoryAtHome {
 public:
  MemoryAtHome(const NodeTopology& topology, int home);
  ~MemoryAtHome();
  MemoryAtHome(const MemoryAtHome&) = delete;
  MemoryAtHome& operator=(const MemoryAtHome&) = delete;

  // The same for these pages, for good, whoever has touched them or touches them first.
  void keep(std::span<const std::byte> pages) const;

 private:
  const NodeTopology& topology_;
  int home_;
  bool active_ = false;
};

}  // namespace mpix::threads
