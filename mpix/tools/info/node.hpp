// What a process would find on this node. Opens devices but no queue, and does not start MPI.
#pragma once

#include "core/settings.hpp"
#include "net/ofi/transport.hpp"
#include "net/verbs/discovery.hpp"
#include "net/verbs/transport.hpp"
#include "threads/topology.hpp"

namespace mpix::info {

struct Adapters {
  std::vector<net::verbs::AdapterReport> usable;
  std::vector<std::string> devices;  // of each usable one
  std::vector<net::verbs::UnusedPort> unused;
  std::string problem;  // why there are devices, but none is usable
};

Adapters find_adapters(const core::Settings& settings);

struct Node {
  Node(const core::Settings& settings, int processes);

  threads::NodeTopology topology{threads::NodeTopology::Devices::find};
  std::string base;
  Adapters adapters;
  net::ofi::Verdict fabric;
  int processes;
  net::EndpointCap limit;
  int advised = 0;
};

}  // namespace mpix::info
