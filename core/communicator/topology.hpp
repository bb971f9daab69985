// A communicator's virtual topology. Ranks are never reordered.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/communicator/grid.hpp"

namespace mpix::core {

class Communicator;

// In the standard's order. On a grid both lists hold, for each dimension, the lower and then the
// upper neighbour, and MPI_PROC_NULL beyond an edge.
struct Neighbours {
  std::vector<int> sources, destinations;
  bool cartesian = false;
};

// Null without a topology. Lives as long as the communicator.
const Neighbours* neighbours_of(const Communicator& communicator);

// A whole graph, in the form that MPI_Graph_create takes.
struct Graph {
  // Throws MPI_ERR_RANK for a node that it lacks.
  std::span<const int> neighbours(int node) const;

  std::vector<int> index, edges;
};

// One rank's view, which the communicator's duplicates share.
struct Topology {
  static std::shared_ptr<const Topology> on_grid(Grid grid, int rank);
  // A process keeps one copy of the graph for all of the communicator's ranks in it.
  static std::shared_ptr<const Topology> on_graph(const Communicator& communicator,
                                                  std::span<const int> index,
                                                  std::span<const int> edges);

  int kind = 0;  // MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH
  Neighbours neighbours;
  Grid grid;
  std::shared_ptr<const Graph> graph;
  bool weighted = false;
  std::vector<int> source_weights, destination_weights;
};

}  // namespace mpix::core
