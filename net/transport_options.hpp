// What the transports are told of the settings and of the job.
#pragma once

#include <vector>

#include "net/card.hpp"
#include "net/ofi/options.hpp"
#include "net/verbs/options.hpp"

namespace mpix::net {

struct TransportOptions {
  TransportSet transports;  // those that are allowed
  verbs::Options verbs;
  ofi::Options ofi;
};

// Where the process stands in the job.
struct JobPlace {
  std::uint64_t job = 0;  // random, and the same in all processes of MPI_COMM_WORLD
  Process process{};
  Process node{};  // the node's first process
  int processes = 1;
  int node_processes = 1;
  int index_in_node = 0;
  std::vector<int> cores;  // the hardware threads kept under MPIX_BIND=core; else empty
};

}  // namespace mpix::net
