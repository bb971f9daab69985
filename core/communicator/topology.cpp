// Works out each rank's neighbours.
#include "core/communicator/topology.hpp"

#include "core/communicator/communicator.hpp"
#include "core/communicator/sharing.hpp"

namespace mpix::core {
const Neighbours* neighbours_of(const Communicator& communicator) {
  return communicator.topology ? &communicator.topology->neighbours : nullptr;
}

std::span<const int> Graph::neighbours(int node) const {
  if (node < 0 || node >= std::ssize(index)) {
    fail(MPI_ERR_RANK, "{} is no rank in a graph of {}", node, index.size());
  }
  return std::span(edges).first(index[node]).subspan(node > 0 ? index[node - 1] : 0);
}

std::shared_ptr<const Topology> Topology::on_grid(Grid grid, int rank) {
  auto made = std::make_shared<Topology>();
  made->kind = MPI_CART;
  std::vector<int> around;
  for (int dimension = 0; dimension < grid.dimensions(); ++dimension) {
    for (const int step : {-1, 1}) around.push_back(grid.shifted(rank, dimension, step));
  }
  made->neighbours = {around, around, true};
  made->grid = std::move(grid);
  return made;
}

std::shared_ptr<const Topology> Topology::on_graph(const Communicator& communicator,
                                                   std::span<const int> index,
                                                   std::span<const int> edges) {
  auto made = std::make_shared<Topology>();
  made->kind = MPI_GRAPH;
  made->graph = share_in_process<const Graph>(
      communicator.context(), communicator.peers().count_in_process(), [&] {
        return std::make_shared<Graph>(
            Graph{{index.begin(), index.end()}, {edges.begin(), edges.end()}});
      });
  const auto around = made->graph->neighbours(communicator.rank());
  made->neighbours.sources.assign(around.begin(), around.end());
  made->neighbours.destinations = made->neighbours.sources;
  return made;
}

}  // namespace mpix::core
