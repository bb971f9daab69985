// What the process's endpoints share: its transports, its cores and its quota.
#pragma once

#include "core/progress/quota.hpp"
#include "net/transports.hpp"

namespace mpix::core {

// From MPI_Init on. Only the transport through the base is started then.
net::Transports& transports();

// Made at first use, with the other transports: a program without endpoints opens no device.
struct Resources {
  Resources();

  threads::NodeTopology topology;
  Quota quota;
};
Resources& resources();
bool has_resources();

// For MPI_Init and MPI_Finalize.
void create_transports();
void destroy_transports();

// Opens a new endpoint's ports, with their memory on the NUMA node of its home.
net::Ports open_ports(int home, net::TransportFailures& failures);

// Checks that each of `own`, which were made together, can reach the peer. Throws
// MPIX_ERR_ENDPOINTS if no transport leads there, and notes the transport that should but fails.
void check_reach(std::span<const net::Card> own, const net::Card& peer,
                 net::TransportFailures& failures);

}  // namespace mpix::core
