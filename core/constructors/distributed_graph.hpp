// The topology of MPI_Dist_graph_create, whose edges any rank may name.
#pragma once

#include "core/communicator/topology.hpp"

namespace mpix::core {

struct Edge {
  int source = 0;
  int destination = 0;
  int weight = 0;
};

// Collective: takes each edge to its two ends.
std::shared_ptr<const Topology> distribute_graph(Communicator& communicator,
                                                 std::span<const Edge> edges, bool weighted);

}  // namespace mpix::core
