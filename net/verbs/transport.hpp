// The verbs transport: every endpoint has a CQ and a UD QP of its own, and RC QPs to its peers as
// the mode allows. docs/verbs.md describes it.
#pragma once

#include <memory>
#include <vector>

#include "net/nearest_device.hpp"
#include "net/transport.hpp"
#include "net/verbs/resources.hpp"

namespace mpix::net::verbs {

class Adapter;

struct AdapterReport {
  std::string name;  // "device:port"
  Limits limits;
};

// Whether two endpoints of such a job could come to talk over verbs. If not, no device is opened,
// and neither its limits nor memlock bind.
bool is_needed(TransportSet allowed, std::int64_t processes, int node_processes);

// The process's limit on locked memory, in bytes.
std::uint64_t memlock_limit();

class Transport : public net::Transport {
 public:
  // Null without an active RDMA port. If there is one but it cannot be used as the options ask,
  // open() says why. Opens no queue.
  static std::unique_ptr<Transport> create(const Options& options, Neighbourhood neighbourhood = {},
                                           std::uint64_t memlock = memlock_limit());

  virtual std::vector<AdapterReport> adapters() const = 0;

  // No limit if not even one endpoint fits: open() then fails, and names the cause.
  EndpointCap endpoint_cap() const override = 0;
};

}  // namespace mpix::net::verbs
