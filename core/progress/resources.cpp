// Starts the transports, and opens endpoints' ports.
#include "core/progress/resources.hpp"

#include <mutex>
#include <optional>
#include <utility>

#include "core/runtime.hpp"
#include "threads/biased_lock.hpp"
#include "threads/placement.hpp"

namespace mpix::core {
namespace {

struct Shared {
  net::Transports transports;
  std::once_flag resources_made;
  std::optional<Resources> resources;
};

Shared* instance = nullptr;

Shared& shared() {
  runtime();  // throws outside MPI_Init and MPI_Finalize
  return *instance;
}

threads::NodeTopology own_topology() {
  const threads::NodeTopology& whole = node_topology(runtime().place());
  const std::vector<int>& cores = runtime().place().cores;
  return cores.empty() ? whole : whole.confined_to(cores);
}

net::EndpointCap start_devices(const threads::NodeTopology& topology) {
  const Settings& settings = runtime().settings();
  const JobPlace& place = runtime().place();
  threads::use_membarrier();
  transports().start_devices(settings, place, topology.allowed());
  return endpoint_limit(settings, topology.hardware_threads(), place.node_processes,
                        transports().endpoint_cap());
}

void check_peer(std::span<const net::Card> own, const net::Card& peer,
                net::TransportFailures& failures) {
  const auto transport = route(own[0], peer);
  if (!transport) {
    fail(error_class_endpoints,
         "no transport that MPIX_TRANSPORTS allows and this node has reaches process {}: add mpi "
         "to it",
         static_cast<int>(process_of(peer.address)));
  }
  try {
    for (const net::Card& card : traits_of(*transport).has_devices ? own : own.first(1))
      transports().check_reach(*transport, card, peer);
  } catch (const net::Failure& failure) {
    failures.add(*transport, failure.what());
  }
}

}  // namespace

// Only a job of several nodes has to choose among adapters, unless its settings say otherwise.
const threads::NodeTopology& node_topology(const JobPlace& place) {
  using Devices = threads::NodeTopology::Devices;
  return threads::NodeTopology::of_process(
      place.processes > place.node_processes ? Devices::find : Devices::ignore);
}

Resources::Resources()
    : topology(own_topology()),
      quota(topology, runtime().place().node_processes, start_devices(topology)) {}

net::Transports& transports() { return shared().transports; }

Resources& resources() {
  Shared& all = shared();
  std::call_once(all.resources_made, [&] { all.resources.emplace(); });
  return *all.resources;
}

bool has_resources() { return shared().resources.has_value(); }

void create_transports() { instance = new Shared; }

void destroy_transports() {
  transports().stop();
  delete std::exchange(instance, nullptr);
}

net::Ports open_ports(int home, net::TransportFailures& failures) {
  const threads::MemoryAtHome memory(resources().topology, home);
  net::Ports ports = transports().open(home, failures);
  memory.keep(ports.local->memory());
  ports.card.package = resources().topology.package_of(home);
  ports.card.cache = resources().topology.cache_of(home);
  return ports;
}

void open_substitutes(net::Ports& ports, net::TransportFailures& failures) {
  const threads::MemoryAtHome memory(resources().topology, ports.home);
  transports().open_remote(ports, failures);
}

// A process's first card speaks for its others, since that process compares them all with our
// first. On this node each has a mailbox of its own to map.
void check_reach(std::span<const net::Card> own, const net::CardTable& peers,
                 net::TransportFailures& failures) {
  for (int block = 0; block < peers.blocks() && failures.transports.empty(); ++block) {
    const int count = peers.block(block).card.node == own[0].node ? peers.block(block).count : 1;
    for (int i = 0; i < count && failures.transports.empty(); ++i)
      check_peer(own, peers.card(peers.start(block) + i), failures);
  }
}

}  // namespace mpix::core
