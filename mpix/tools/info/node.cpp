// Asks the layers what they would ask when a process makes its first endpoint.
#include "mpix/tools/info/node.hpp"

#include <mpi.h>

#include <algorithm>
#include <sstream>

#include "core/progress/quota.hpp"
#include "net/transports.hpp"

namespace mpix::info {
namespace {

// The first line, without its padding.
std::string base_version() {
  std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  std::istringstream words(version.substr(0, std::min(version.find('\n'), version.find('\0'))));
  std::string line;
  for (std::string word; words >> word;) {
    if (word != "Version:") line += (line.empty() ? "" : " ") + word;
  }
  return line;
}

}  // namespace

Adapters find_adapters(const core::Settings& settings) {
  using namespace net::verbs;
  Discovery discovery = discover_adapters(settings.verbs, memlock_limit());
  Adapters found{{}, {}, std::move(discovery.unused), std::move(discovery.problem)};
  for (const auto& adapter : discovery.adapters) {
    found.usable.push_back({adapter->name(), adapter->limits()});
    found.devices.push_back(adapter->device());
  }
  return found;
}

Node::Node(const core::Settings& settings, int processes)
    : base(base_version()), adapters(find_adapters(settings)), processes(processes) {
  net::JobPlace place;
  place.node_processes = processes;
  place.processes = 2 * processes;  // a job that needs the network
  if (!settings.transports.has(net::TransportId::ofi)) {
    fabric.reason = "MPIX_TRANSPORTS leaves out ofi";
  } else if (settings.transports.has(net::TransportId::verbs) && !adapters.usable.empty()) {
    fabric.reason = "verbs comes first";
  } else {
    fabric = net::ofi::survey({settings.ofi, settings.transports, place, topology.allowed()});
  }
  net::Transports transports;
  transports.start_devices(settings, place, topology.allowed());
  limit = core::endpoint_limit(settings, topology.hardware_threads(), processes,
                               transports.endpoint_cap());
  transports.stop();
  advised = core::advise_endpoints(topology, processes, limit.endpoints);
}

}  // namespace mpix::info
