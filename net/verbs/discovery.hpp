// Decides which of the node's RDMA ports the transport uses, and why it leaves the others.
#pragma once

#include "net/verbs/adapter.hpp"

namespace mpix::net::verbs {

struct UnusedPort {
  std::string name;  // "device:port", or the device's alone
  std::string reason;
};

struct Discovery {
  std::vector<std::unique_ptr<Adapter>> adapters;  // all on one fabric
  std::vector<UnusedPort> unused;
  // Why there is no adapter, if the user should hear of that: a port is active but unfit, or one
  // that the options name cannot be used.
  std::string problem;
};

Discovery discover_adapters(const Options& options, std::uint64_t memlock);

}  // namespace mpix::net::verbs
