// How many endpoints a process may have and why, and how many it has.
#pragma once

#include <atomic>

#include "core/settings.hpp"
#include "net/transport.hpp"
#include "threads/topology.hpp"

namespace mpix::core {

// MPIX_ENDPOINTS. `devices` is what the adapters and memlock give the process.
net::EndpointCap endpoint_limit(const Settings& settings, int hardware_threads, int node_processes,
                                const net::EndpointCap& devices);

// MPIX_ENDPOINTS_ADVISED.
int advise_endpoints(const threads::NodeTopology& topology, int node_processes, int limit);

// Any thread may call it.
class Quota {
 public:
  Quota(const threads::NodeTopology& topology, int node_processes, net::EndpointCap limit);

  // MPIX_ENDPOINTS and MPIX_ENDPOINTS_ADVISED. The references stay valid until finalize.
  const int& most() const { return limit_.endpoints; }
  const int& advised() const { return advised_; }

  // Throws MPIX_ERR_ENDPOINTS if the process would have more than its limit.
  void take(int count);
  void give_back(int count);
  int alive() const { return alive_.load(); }
  // How many ranks the node's other processes were last known to have.
  void set_neighbours(int ranks);

 private:
  // Tells waiting threads whether there are more ranks than hardware threads.
  void judge_crowding();

  const threads::NodeTopology& topology_;
  net::EndpointCap limit_;
  int advised_;
  std::atomic<int> alive_{0};
  std::atomic<int> neighbours_;
};

}  // namespace mpix::core
