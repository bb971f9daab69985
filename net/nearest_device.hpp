// Finds the network device that is nearest to an endpoint's home.
#pragma once

#include <mutex>
#include <optional>

#include "threads/topology.hpp"

namespace mpix::net {

// Where the process stands on its node.
struct Neighbourhood {
  int processes = 1;
  int index = 0;
  std::vector<int> cores = {};  // its hardware threads; empty for those that the launcher gave
};

// Any thread may call it.
class NearestDevice {
 public:
  explicit NearestDevice(Neighbourhood neighbourhood) : neighbourhood_(std::move(neighbourhood)) {}

  // An index into `devices`, which has at least one name.
  int among(std::span<const std::string> devices, int home) {
    if (devices.size() == 1) return 0;
    std::call_once(topology_read_, [&] {
      topology_ = threads::NodeTopology::of_process(threads::NodeTopology::Devices::find);
      if (!neighbourhood_.cores.empty()) topology_ = topology_->confined_to(neighbourhood_.cores);
    });
    return topology_->device_for(home, devices, neighbourhood_.index, neighbourhood_.processes);
  }

 private:
  Neighbourhood neighbourhood_;
  std::once_flag topology_read_;
  std::optional<threads::NodeTopology> topology_;
};

}  // namespace mpix::net
