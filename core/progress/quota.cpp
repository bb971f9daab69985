// Shares the node among its processes.
#include "core/progress/quota.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "threads/backoff.hpp"

namespace mpix::core {

net::EndpointCap endpoint_limit(const Settings& settings, int hardware_threads, int node_processes,
                                const net::EndpointCap& devices) {
  if (settings.max_endpoints) return {*settings.max_endpoints, "set by MPIX_MAX_ENDPOINTS"};
  const int share = std::max(8, std::max(64, 4 * hardware_threads) / node_processes);
  if (devices.endpoints < share) return devices;
  return {share,
          fmt::format(
              "max(64, 4 x {} hardware threads) / {} on the node, and at least 8", hardware_threads,
              node_processes == 1 ? "1 process" : fmt::format("{} processes", node_processes))};
}

int advise_endpoints(const threads::NodeTopology& topology, int node_processes, int limit) {
  // Processes whose masks overlap share the cores in them.
  const int sharers = std::max(1, node_processes * static_cast<int>(topology.allowed().size()) /
                                      topology.hardware_threads());
  return std::max(1, std::min(topology.cores() / sharers, limit));
}

Quota::Quota(const threads::NodeTopology& topology, int node_processes, net::EndpointCap limit)
    : topology_(topology),
      limit_(std::move(limit)),
      advised_(advise_endpoints(topology, node_processes, most())),
      neighbours_(node_processes - 1) {}

void Quota::take(int count) {
  int alive = alive_.load();
  do {
    if (count > most() - alive) {
      fail(error_class_endpoints,
           "{} endpoints were asked for and {} are alive, but MPIX_ENDPOINTS is {}: set "
           "MPIX_MAX_ENDPOINTS to raise it (now: {})",
           count, alive, most(), limit_.reason);
    }
  } while (!alive_.compare_exchange_weak(alive, alive + count));
  judge_crowding();
}

void Quota::give_back(int count) {
  alive_ -= count;
  judge_crowding();
}

void Quota::set_neighbours(int ranks) {
  neighbours_ = ranks;
  judge_crowding();
}

void Quota::judge_crowding() {
  const int own = std::max(1, alive_.load());
  threads::set_crowded(own > static_cast<int>(topology_.allowed().size()) ||
                       own + neighbours_ > topology_.hardware_threads());
}

}  // namespace mpix::core
