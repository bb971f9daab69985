// Where things are: the node's cores and devices, and the cores that this process may use.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

struct hwloc_topology;

namespace mpix::threads {

class NodeTopology {
 public:
  enum class Devices { ignore, find };

  // Reads this machine, or the one that HWLOC_SYNTHETIC or HWLOC_XMLFILE describes.
  explicit NodeTopology(Devices devices = Devices::ignore);

  // The one that the process has read. Finding devices takes a scan of the PCI bus, so it is read a
  // second time if they are asked for only later.
  static const NodeTopology& of_process(Devices devices);

  // The same node, for a process that was given those hardware threads.
  NodeTopology confined_to(const std::vector<int>& allowed) const;

  hwloc_topology* handle() const { return topology_.get(); }
  int hardware_threads() const;

  // The operating system's numbers of the hardware threads that the launcher gave the process,
  // even if OpenMP has since pinned the main thread to some of them.
  const std::vector<int>& allowed() const { return allowed_; }

  // How many cores those belong to.
  int cores() const { return static_cast<int>(cores_.size()); }

  // The allowed hardware threads of the process's index-th core, wrapping round.
  const std::vector<int>& home(int index) const { return cores_[index % cores_.size()].threads; }

  // The node's numbers for the package of that home, and for its last-level cache.
  unsigned package_of(int index) const;
  unsigned cache_of(int index) const;

  // Which of the named devices, such as "mlx5_0", serves that home: the nearest, and equally near
  // ones in turn. The process's place among those of its node staggers the turns.
  int device_for(int home, std::span<const std::string> devices, int process = 0,
                 int node_processes = 1) const;

 private:
  struct Core {
    int index;  // on the node, in hwloc's order
    std::vector<int> threads;
  };

  void allow(const std::vector<int>& allowed);
  std::vector<int> nearest_devices(int home, std::span<const std::string> devices) const;

  std::shared_ptr<hwloc_topology> topology_;
  std::vector<int> allowed_;
  std::vector<Core> cores_;
  int node_cores_ = 0;
};

}  // namespace mpix::threads
