// Cartesian, graph and distributed-graph topologies.
#include <algorithm>

#include "tests/behaviour/communicator_tools.hpp"

namespace {

using namespace tools;

// Two dimensions, of which the second is periodic.
struct Plane {
  Plane(MPI_Comm parent, int size) {
    MPI_Dims_create(size, 2, extents.data());
    EXPECT_MPI(MPI_Cart_create(parent, 2, extents.data(), periods.data(), 0, comm.out()));
  }
  Ints extents{0, 0};
  Ints periods{0, 1};
  Comm comm;
};

RANKS_TEST(Topology, GridCoordinatesAndShifts) {
  EXPECT_EQ(ask(MPI_Topo_test, comm), MPI_UNDEFINED);
  const Plane plane(comm, size);
  const Comm grid = make<Comm>(MPI_Comm_dup, plane.comm);
  const int width = plane.extents[1];
  const int row = rank / width;
  EXPECT_EQ(ask(MPI_Topo_test, grid), MPI_CART);
  EXPECT_EQ(ask(MPI_Cartdim_get, grid), 2);
  Ints extents(2);
  Ints periods(2);
  Ints place(2);
  ASSERT_MPI(MPI_Cart_get(grid, 2, extents.data(), periods.data(), place.data()));
  EXPECT_EQ(extents, plane.extents);
  EXPECT_EQ(periods, plane.periods);
  EXPECT_EQ(place, (Ints{row, rank % width}));
  ASSERT_MPI(MPI_Cart_coords(grid, size - 1, 2, place.data()));
  EXPECT_EQ(place, (Ints{extents[0] - 1, width - 1}));
  EXPECT_EQ(ask(MPI_Cart_rank, grid, Ints{row, -1 - 3 * width}.data()), row * width + width - 1);

  int source = 0;
  EXPECT_EQ(ask(MPI_Cart_shift, grid, 0, 1, &source),
            rank + width < size ? rank + width : MPI_PROC_NULL);
  EXPECT_EQ(source, row > 0 ? rank - width : MPI_PROC_NULL);
  EXPECT_EQ(ask(MPI_Cart_shift, grid, 1, -2 * width - 1, &source),
            row * width + (rank + width - 1) % width);
  EXPECT_EQ(source, row * width + (rank + 1) % width);
}

RANKS_TEST(Topology, GridSlices) {
  const Plane plane(comm, size);
  const int width = plane.extents[1];
  const Comm column = make<Comm>(MPI_Cart_sub, plane.comm, Ints{1, 0}.data());
  EXPECT_EQ(hear_all(column, rank), sequence(size, rank % width, width));
  const Comm row = make<Comm>(MPI_Cart_sub, plane.comm, Ints{0, 1}.data());
  Ints found(3);
  ASSERT_MPI(MPI_Cart_get(row, 1, &found[0], &found[1], &found[2]));
  EXPECT_EQ(found, (Ints{width, 1, rank % width}));
  const Comm point = make<Comm>(MPI_Cart_sub, plane.comm, Ints{0, 0}.data());
  // MPICH 4.0.2 gives the other ranks MPI_COMM_NULL.
  if (rank != 0 && !harness::on_endpoints()) return;
  EXPECT_EQ(ask(MPI_Cartdim_get, point), 0);
  EXPECT_EQ(ask(MPI_Comm_size, point), 1);
}

RANKS_TEST(Topology, GridSmallerThanItsCommunicator) {
  const int points = (size + 1) / 2;
  const int period = 0;
  EXPECT_EQ(ask(MPI_Cart_map, comm, 1, &points, &period), rank < points ? rank : MPI_UNDEFINED);
  const Comm line = make<Comm>(MPI_Cart_create, comm, 1, &points, &period, 0);
  ASSERT_EQ(line != MPI_COMM_NULL, rank < points);
  if (rank < points) EXPECT_EQ(hear_all(line, rank), sequence(points));
  const Comm point = make<Comm>(MPI_Cart_create, comm, 0, nullptr, nullptr, 0);
  ASSERT_EQ(point != MPI_COMM_NULL, rank == 0);
  if (rank == 0) EXPECT_EQ(ask(MPI_Cart_rank, point, nullptr), 0);
}

// Node i has an edge to each node up to itself.
RANKS_TEST(Topology, Graph) {
  const int nodes = std::max(1, size - 1);
  Ints index;
  Ints edges;
  for (const int node : sequence(nodes)) {
    for (const int other : sequence(node + 1)) edges.push_back(other);
    index.push_back(static_cast<int>(edges.size()));
  }
  EXPECT_EQ(make<Comm>(MPI_Graph_create, comm, 0, nullptr, nullptr, 0), MPI_COMM_NULL);
  EXPECT_EQ(ask(MPI_Graph_map, comm, nodes, index.data(), edges.data()),
            rank < nodes ? rank : MPI_UNDEFINED);
  const Comm graph = make<Comm>(MPI_Graph_create, comm, nodes, index.data(), edges.data(), 0);
  ASSERT_EQ(graph != MPI_COMM_NULL, rank < nodes);
  if (rank >= nodes) return;
  EXPECT_EQ(ask(MPI_Topo_test, graph), MPI_GRAPH);
  int node_count = 0;
  EXPECT_EQ(ask(MPI_Graphdims_get, graph, &node_count), index.back());
  EXPECT_EQ(node_count, nodes);
  Ints index_found(nodes);
  Ints found(edges.size());
  ASSERT_MPI(MPI_Graph_get(graph, nodes, index.back(), index_found.data(), found.data()));
  EXPECT_EQ(index_found, index);
  EXPECT_EQ(found, edges);
  found.resize(ask(MPI_Graph_neighbors_count, graph, rank));
  ASSERT_MPI(MPI_Graph_neighbors(graph, rank, rank + 1, found.data()));
  EXPECT_EQ(found, sequence(rank + 1));
  EXPECT_MPI_ERROR(MPI_Graph_neighbors_count(graph, nodes, &node_count), MPI_ERR_RANK);
}

struct Adjacency {
  explicit Adjacency(MPI_Comm graph) {
    EXPECT_EQ(ask(MPI_Topo_test, graph), MPI_DIST_GRAPH);
    int in = 0;
    int out = 0;
    weighted = ask(MPI_Dist_graph_neighbors_count, graph, &in, &out) != 0;
    sources = source_weights = Ints(in);
    destinations = destination_weights = Ints(out);
    EXPECT_MPI(MPI_Dist_graph_neighbors(graph, in, sources.data(), source_weights.data(), out,
                                        destinations.data(), destination_weights.data()));
  }
  Ints sources, source_weights, destinations, destination_weights;
  bool weighted = false;
};

RANKS_TEST(Topology, AdjacentGraphKeepsItsOrder) {
  const Ints sources{(rank + size - 1) % size, rank};
  const Ints destinations{rank, (rank + 1) % size};
  const auto graph = [&](const int* in_weights, const int* out_weights) {
    return Adjacency(make<Comm>(MPI_Dist_graph_create_adjacent, comm, 2, sources.data(), in_weights,
                                2, destinations.data(), out_weights, MPI_INFO_NULL, 0));
  };
  const Adjacency found = graph(Ints{5, 6}.data(), Ints{6, 5}.data());
  EXPECT_TRUE(found.weighted);
  EXPECT_EQ(found.sources, sources);
  EXPECT_EQ(found.destinations, destinations);
  EXPECT_EQ(found.source_weights, (Ints{5, 6}));
  EXPECT_EQ(found.destination_weights, (Ints{6, 5}));
  EXPECT_FALSE(graph(MPI_UNWEIGHTED, MPI_UNWEIGHTED).weighted);
}

// Each rank names the edges of the next one, which lead to rank 0 and to its own successor.
RANKS_TEST(Topology, AnyRankMayNameAnEdge) {
  const int source = (rank + 1) % size;
  const int degree = 2;
  const Ints destinations{0, (source + 1) % size};
  const Ints weights{source, source};
  Adjacency found(make<Comm>(MPI_Dist_graph_create, comm, 1, &source, &degree, destinations.data(),
                             weights.data(), MPI_INFO_NULL, 0));
  EXPECT_EQ(found.source_weights, found.sources);
  EXPECT_EQ(found.destination_weights, (Ints{rank, rank}));
  Ints sources = rank == 0 ? sequence(size) : Ints{};
  sources.push_back((rank + size - 1) % size);
  std::sort(found.sources.begin(), found.sources.end());
  std::sort(found.destinations.begin(), found.destinations.end());
  EXPECT_EQ(found.sources, sources);
  EXPECT_EQ(found.destinations, (Ints{0, (rank + 1) % size}));

  const Adjacency none(make<Comm>(MPI_Dist_graph_create, comm, 0, nullptr, nullptr, nullptr,
                                  MPI_UNWEIGHTED, MPI_INFO_NULL, 0));
  EXPECT_TRUE(none.sources.empty() && none.destinations.empty() && !none.weighted);
}

RANKS_TEST(Topology, BadArguments) {
  const Plane plane(comm, size);
  Comm made;
  Ints two{size + 1, 0};
  int value = 0;
  EXPECT_MPI_ERROR(MPI_Cart_create(comm, 1, &two[0], &two[1], 0, made.out()), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Cart_map(comm, 1, &two[0], &two[1], &value), MPI_ERR_DIMS);
  EXPECT_MPI_ERROR(MPI_Cart_rank(plane.comm, two.data(), &value), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Cart_coords(plane.comm, size, 2, two.data()), MPI_ERR_RANK);
  EXPECT_MPI_ERROR(MPI_Cart_coords(plane.comm, 0, 1, two.data()), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Cart_shift(plane.comm, 2, 1, &value, &value), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Cartdim_get(comm, &value), MPI_ERR_TOPOLOGY);
  EXPECT_MPI_ERROR(MPI_Cart_sub(comm, two.data(), made.out()), MPI_ERR_TOPOLOGY);
  EXPECT_MPI_ERROR(MPI_Graphdims_get(plane.comm, &value, &value), MPI_ERR_TOPOLOGY);
  EXPECT_MPI_ERROR(MPI_Dist_graph_neighbors_count(comm, &value, &value, &value), MPI_ERR_TOPOLOGY);
  EXPECT_MPI_ERROR(MPI_Graph_create(comm, 1, Ints{1}.data(), two.data(), 0, made.out()),
                   MPI_ERR_ARG);
}

RANKS_TEST(Topology, OneRanksMistakeFailsOnAll, .endpoints_only = true) {
  const int extent = rank == 0 ? 0 : size;
  const int end = rank == 0 ? size : 0;
  const int one = 1;
  Comm made;
  EXPECT_MPI_ERROR(MPI_Cart_create(comm, 1, &extent, &one, 0, made.out()), MPI_ERR_DIMS);
  EXPECT_MPI_ERROR(
      MPI_Dist_graph_create(comm, 1, &rank, &one, &end, &one, MPI_INFO_NULL, 0, made.out()),
      MPI_ERR_RANK);
  EXPECT_MPI_ERROR(MPI_Dist_graph_create_adjacent(comm, 1, &end, &one, 0, nullptr,
                                                  MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0, made.out()),
                   MPI_ERR_RANK);
  EXPECT_EQ(made, MPI_COMM_NULL);
}

}  // namespace
