// Cartesian, graph and distributed-graph topologies.
#include <algorithm>

#include "core/communicator/topology.hpp"
#include "core/constructors/distributed_graph.hpp"
#include "mpix/entry/communicators/arguments.hpp"
#include "mpix/entry/infos.hpp"

namespace mpix::entry {
namespace {

using core::Grid;
using core::Topology;

const Topology& topology_of(const Communicator& communicator, int kind) {
  if (!communicator.topology || communicator.topology->kind != kind) {
    core::fail(MPI_ERR_TOPOLOGY, "the communicator has no {} topology",
               kind == MPI_CART    ? "Cartesian"
               : kind == MPI_GRAPH ? "graph"
                                   : "distributed-graph");
  }
  return *communicator.topology;
}

const Grid& grid_of(const Communicator& communicator) {
  return topology_of(communicator, MPI_CART).grid;
}
const core::Graph& graph_of(const Communicator& communicator) {
  return *topology_of(communicator, MPI_GRAPH).graph;
}

// Writes as many of the values as there is room for.
void write_some(std::span<const int> values, int* into, int room, const char* name) {
  const auto array = checked_array(into, std::min(room, static_cast<int>(values.size())), name);
  std::copy_n(values.begin(), array.size(), array.begin());
}

void write_all(std::span<const int> values, int* into, int room, const char* name) {
  if (room < std::ssize(values)) {
    core::fail(MPI_ERR_ARG, "{} has room for {} values, but there are {}", name, room,
               values.size());
  }
  write_some(values, into, room, name);
}

void test(Communicator& communicator, int* kind) {
  required(kind, "status") = communicator.topology ? communicator.topology->kind : MPI_UNDEFINED;
}

int rank_among_first(const Communicator& communicator, int count) {
  return communicator.rank() < count ? communicator.rank() : MPI_UNDEFINED;
}

Communicator* first_ranks(Communicator& parent, int count, const core::LocalError& local_error) {
  require_intra(parent);
  return core::split(parent, parent.rank() < count ? 0 : MPI_UNDEFINED, 0, local_error);
}

Grid checked_grid(const Communicator& communicator, int dimensions, const int* extents,
                  const int* periods, int too_large) {
  return {checked_array(extents, dimensions, "dims"), checked_array(periods, dimensions, "periods"),
          communicator.size(), too_large};
}

MPI_Comm with_grid(Communicator* made, const Grid& grid) {
  if (made != nullptr) made->topology = Topology::on_grid(grid, made->rank());
  return handle_of(made);
}

void create_grid(Communicator& parent, int dimensions, const int* extents, const int* periods,
                 int /*reorder*/, MPI_Comm* result) {
  Grid grid;
  const auto local_error = begin_construction(
      result, [&] { grid = checked_grid(parent, dimensions, extents, periods, MPI_ERR_ARG); });
  *result = with_grid(first_ranks(parent, grid.points(), local_error), grid);
}

void map_grid(Communicator& communicator, int dimensions, const int* extents, const int* periods,
              int* rank) {
  const Grid grid = checked_grid(communicator, dimensions, extents, periods, MPI_ERR_DIMS);
  required(rank, "newrank") = rank_among_first(communicator, grid.points());
}

void slice_grid(Communicator& parent, const int* remains, MPI_Comm* result) {
  Grid slice;
  int color = MPI_UNDEFINED;
  const auto local_error = begin_construction(result, [&] {
    const Grid& grid = grid_of(parent);
    const auto checked = checked_array(remains, grid.dimensions(), "remain_dims");
    slice = grid.slice(checked);
    color = grid.slice_of(parent.rank(), checked);
  });
  *result = with_grid(core::split(parent, color, 0, local_error), slice);
}

void grid_dimensions(Communicator& communicator, int* dimensions) {
  required(dimensions, "ndims") = grid_of(communicator).dimensions();
}

void get_grid(Communicator& communicator, int room, int* extents, int* periods, int* coordinates) {
  const Grid& grid = grid_of(communicator);
  write_all(grid.coordinates(communicator.rank()), coordinates, room, "coords");
  for (int i = 0; i < grid.dimensions(); ++i) {
    checked_array(extents, room, "dims")[i] = grid.axes()[i].extent;
    checked_array(periods, room, "periods")[i] = grid.axes()[i].periodic ? 1 : 0;
  }
}

void grid_rank(Communicator& communicator, const int* coordinates, int* rank) {
  const Grid& grid = grid_of(communicator);
  required(rank, "rank") = grid.rank_at(checked_array(coordinates, grid.dimensions(), "coords"));
}

void grid_coordinates(Communicator& communicator, int rank, int room, int* coordinates) {
  write_all(grid_of(communicator).coordinates(rank), coordinates, room, "coords");
}

void shift(Communicator& communicator, int direction, int steps, int* source, int* destination) {
  const Grid& grid = grid_of(communicator);
  const int rank = communicator.rank();
  required(source, "rank_source") = grid.shifted(rank, direction, -std::int64_t{steps});
  required(destination, "rank_dest") = grid.shifted(rank, direction, steps);
}

void check_ranks(std::span<const int> ranks, int size, int error_class, const char* name) {
  for (const int rank : ranks) {
    if (rank < 0 || rank >= size) {
      core::fail(error_class, "{} holds {}, but the graph has {} nodes", name, rank, size);
    }
  }
}

std::span<const int> checked_edges(const Communicator& communicator, int nodes, const int* index,
                                   const int* edges) {
  if (nodes > communicator.size()) {
    core::fail(MPI_ERR_ARG, "the graph has {} nodes, but the communicator has {} ranks", nodes,
               communicator.size());
  }
  int count = 0;
  for (const int end : checked_array(index, nodes, "index")) {
    if (end < count) core::fail(MPI_ERR_ARG, "index falls from {} to {}", count, end);
    count = end;
  }
  const auto checked = checked_array(edges, count, "edges");
  check_ranks(checked, nodes, MPI_ERR_ARG, "edges");
  return checked;
}

void create_graph(Communicator& parent, int nodes, const int* index, const int* edges,
                  int /*reorder*/, MPI_Comm* result) {
  std::span<const int> checked;
  const auto local_error =
      begin_construction(result, [&] { checked = checked_edges(parent, nodes, index, edges); });
  Communicator* made = first_ranks(parent, nodes, local_error);
  if (made == nullptr) return;
  made->topology = Topology::on_graph(*made, checked_array(index, nodes, "index"), checked);
  *result = made->handle();
}

void map_graph(Communicator& communicator, int nodes, const int* index, const int* edges,
               int* rank) {
  checked_edges(communicator, nodes, index, edges);
  required(rank, "newrank") = rank_among_first(communicator, nodes);
}

void graph_dimensions(Communicator& communicator, int* nodes, int* edges) {
  required(nodes, "nnodes") = static_cast<int>(graph_of(communicator).index.size());
  required(edges, "nedges") = static_cast<int>(graph_of(communicator).edges.size());
}

void get_graph(Communicator& communicator, int index_room, int edge_room, int* index, int* edges) {
  write_all(graph_of(communicator).index, index, index_room, "index");
  write_all(graph_of(communicator).edges, edges, edge_room, "edges");
}

void count_graph_neighbours(Communicator& communicator, int rank, int* count) {
  required(count, "nneighbors") = static_cast<int>(graph_of(communicator).neighbours(rank).size());
}

void graph_neighbours(Communicator& communicator, int rank, int room, int* neighbours) {
  write_some(graph_of(communicator).neighbours(rank), neighbours, room, "neighbors");
}

std::vector<int> checked_ends(const Communicator& communicator, const int* ranks, int count,
                              const char* name) {
  const auto checked = checked_array(ranks, count, name);
  // As in the base, and useful at the edges of a mesh.
  for (const int& rank : checked) {
    if (rank != MPI_PROC_NULL) check_ranks({&rank, 1}, communicator.size(), MPI_ERR_RANK, name);
  }
  return {checked.begin(), checked.end()};
}

std::vector<int> checked_weights(const int* weights, int count, const char* name) {
  if (weights == MPI_UNWEIGHTED) return std::vector<int>(count, 1);
  const auto checked = checked_array(weights != MPI_WEIGHTS_EMPTY ? weights : nullptr, count, name);
  for (const int weight : checked) {
    if (weight < 0) core::fail(MPI_ERR_ARG, "{} holds the negative weight {}", name, weight);
  }
  return {checked.begin(), checked.end()};
}

void create_adjacent(Communicator& parent, int in_degree, const int* sources,
                     const int* source_weights, int out_degree, const int* destinations,
                     const int* destination_weights, MPI_Info info, int /*reorder*/,
                     MPI_Comm* result) {
  auto topology = std::make_shared<Topology>();
  std::uint8_t assertions = 0;
  const auto local_error = begin_construction(result, [&] {
    const bool in_weighted = source_weights != MPI_UNWEIGHTED;
    const bool out_weighted = destination_weights != MPI_UNWEIGHTED;
    if (in_weighted != out_weighted && (in_weighted ? out_degree : in_degree) > 0) {
      core::fail(MPI_ERR_TOPOLOGY, "MPI_UNWEIGHTED must be given for both directions or neither");
    }
    topology->kind = MPI_DIST_GRAPH;
    topology->weighted = in_weighted || out_weighted;
    topology->neighbours = {checked_ends(parent, sources, in_degree, "sources"),
                            checked_ends(parent, destinations, out_degree, "destinations")};
    topology->source_weights = checked_weights(source_weights, in_degree, "sourceweights");
    topology->destination_weights = checked_weights(destination_weights, out_degree, "destweights");
    assertions = assertions_with(info);
  });
  require_intra(parent);
  Communicator& made = core::congruent(parent, local_error);
  made.topology = std::move(topology);
  made.labels.assertions = assertions;
  *result = made.handle();
}

std::vector<core::Edge> checked_edge_list(const Communicator& parent, int count, const int* sources,
                                          const int* degrees, const int* destinations,
                                          const int* weights) {
  check_ranks(checked_array(sources, count, "sources"), parent.size(), MPI_ERR_RANK, "sources");
  std::vector<core::Edge> edges;
  for (int i = 0; i < count; ++i) {
    const int degree = checked_array(degrees, count, "degrees")[i];
    if (degree < 0) core::fail(MPI_ERR_ARG, "degrees holds {}", degree);
    edges.insert(edges.end(), degree, {sources[i]});
  }
  const int total = static_cast<int>(edges.size());
  check_ranks(checked_array(destinations, total, "destinations"), parent.size(), MPI_ERR_RANK,
              "destinations");
  const std::vector<int> checked = checked_weights(weights, total, "weights");
  for (int i = 0; i < total; ++i) edges[i] = {edges[i].source, destinations[i], checked[i]};
  return edges;
}

void create_distributed(Communicator& parent, int count, const int* sources, const int* degrees,
                        const int* destinations, const int* weights, MPI_Info info, int /*reorder*/,
                        MPI_Comm* result) {
  std::vector<core::Edge> edges;
  std::uint8_t assertions = 0;
  const auto local_error = begin_construction(result, [&] {
    edges = checked_edge_list(parent, count, sources, degrees, destinations, weights);
    assertions = assertions_with(info);
  });
  require_intra(parent);
  Communicator& made = core::congruent(parent, local_error);
  made.topology = distribute_graph(parent, edges, weights != MPI_UNWEIGHTED);
  made.labels.assertions = assertions;
  *result = made.handle();
}

void count_distributed_neighbours(Communicator& communicator, int* in_degree, int* out_degree,
                                  int* weighted) {
  const Topology& topology = topology_of(communicator, MPI_DIST_GRAPH);
  required(in_degree, "indegree") = static_cast<int>(topology.neighbours.sources.size());
  required(out_degree, "outdegree") = static_cast<int>(topology.neighbours.destinations.size());
  required(weighted, "weighted") = topology.weighted ? 1 : 0;
}

void distributed_neighbours(Communicator& communicator, int in_room, int* sources,
                            int* source_weights, int out_room, int* destinations,
                            int* destination_weights) {
  const Topology& topology = topology_of(communicator, MPI_DIST_GRAPH);
  write_some(topology.neighbours.sources, sources, in_room, "sources");
  write_some(topology.neighbours.destinations, destinations, out_room, "destinations");
  const auto wanted = [&](const int* weights) {
    return topology.weighted && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
  };
  if (wanted(source_weights)) {
    write_some(topology.source_weights, source_weights, in_room, "sourceweights");
  }
  if (wanted(destination_weights)) {
    write_some(topology.destination_weights, destination_weights, out_room, "destweights");
  }
}

}  // namespace

MPIX_ENTRY(Topo_test, 2, OnCommunicator<test, Use::local>)

MPIX_ENTRY(Cart_create, 6, OnCommunicator<create_grid>)
MPIX_ENTRY(Cart_sub, 3, OnCommunicator<slice_grid>)
MPIX_ENTRY(Cart_map, 5, OnCommunicator<map_grid, Use::local>)
MPIX_ENTRY(Cartdim_get, 2, OnCommunicator<grid_dimensions, Use::local>)
MPIX_ENTRY(Cart_get, 5, OnCommunicator<get_grid, Use::local>)
MPIX_ENTRY(Cart_rank, 3, OnCommunicator<grid_rank, Use::local>)
MPIX_ENTRY(Cart_coords, 4, OnCommunicator<grid_coordinates, Use::local>)
MPIX_ENTRY(Cart_shift, 5, OnCommunicator<shift, Use::local>)

MPIX_ENTRY(Graph_create, 6, OnCommunicator<create_graph>)
MPIX_ENTRY(Graph_map, 5, OnCommunicator<map_graph, Use::local>)
MPIX_ENTRY(Graphdims_get, 3, OnCommunicator<graph_dimensions, Use::local>)
MPIX_ENTRY(Graph_get, 5, OnCommunicator<get_graph, Use::local>)
MPIX_ENTRY(Graph_neighbors_count, 3, OnCommunicator<count_graph_neighbours, Use::local>)
MPIX_ENTRY(Graph_neighbors, 4, OnCommunicator<graph_neighbours, Use::local>)

MPIX_ENTRY(Dist_graph_create, 9, ReadsInfo<6, OnCommunicator<create_distributed>>)
MPIX_ENTRY(Dist_graph_create_adjacent, 10, ReadsInfo<7, OnCommunicator<create_adjacent>>)
MPIX_ENTRY(Dist_graph_neighbors_count, 4, OnCommunicator<count_distributed_neighbours, Use::local>)
MPIX_ENTRY(Dist_graph_neighbors, 7, OnCommunicator<distributed_neighbours, Use::local>)

}  // namespace mpix::entry
