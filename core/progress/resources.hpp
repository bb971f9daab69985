// What the process's endpoints share: its transports, cores, quota and shared heap.
#pragma once

#include "core/progress/quota.hpp"
#include "net/card_table.hpp"
#include "net/shared_heap.hpp"
#include "net/transports.hpp"

namespace mpix::core {

// From MPI_Init on. Only the transport through the base is started then.
net::Transports& transports();

// The whole node, with the cores that the launcher gave the process.
const threads::NodeTopology& node_topology(const net::JobPlace& place);

// Made at first use, with the other transports: a program without endpoints opens no device.
struct Resources {
  Resources();

  threads::NodeTopology topology;
  Quota quota;
  std::shared_ptr<net::SharedHeap> heap = std::make_shared<net::SharedHeap>();
};
Resources& resources();
bool has_resources();

// For MPI_Init and MPI_Finalize.
void create_transports();
void destroy_transports();

// Opens a new endpoint's ports, with their memory on the NUMA node of its home.
net::Ports open_ports(int home, net::TransportFailures& failures);
// Opens those that take the place of ports which have been closed.
void open_substitutes(net::Ports& ports, net::TransportFailures& failures);

// Checks that each of `own`, which were made together, can reach the peers. Throws
// MPIX_ERR_ENDPOINTS if no transport leads there, and notes the transport that should but fails.
void check_reach(std::span<const net::Card> own, const net::CardTable& peers,
                 net::TransportFailures& failures);

}  // namespace mpix::core
