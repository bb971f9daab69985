// Sends edges to their ends.
#include "core/constructors/distributed_graph.hpp"

#include <map>

#include "core/constructors/agreement.hpp"

namespace mpix::core {
namespace {

using EdgesByRank = std::map<int, std::vector<Edge>>;

// No rank knows who will send to it, and a table of counts would grow with the communicator. So the
// sends are synchronous, and a rank receives until it hears that everybody's have been matched.
std::vector<Edge> deliver(Communicator& communicator, const EdgesByRank& outgoing) {
  const int tag = next_construction(communicator);
  std::vector<Request*> sends;
  for (const auto& [rank, edges] : outgoing) {
    sends.push_back(&start_send(communicator, bytes_at(edges.data(), edges.size() * sizeof(Edge)),
                                {rank, tag, ContextKind::construction}, true));
  }
  EdgesByRank incoming;
  const auto receive_until = [&](Request& request) {
    wait_until(communicator.endpoint(), [&] {
      while (const auto found =
                 probe(communicator, {MPI_ANY_SOURCE, tag, ContextKind::construction})) {
        std::vector<Edge>& edges = incoming[found->source];
        edges.resize(found->bytes / sizeof(Edge));
        receive(communicator, bytes_at(edges.data(), found->bytes),
                {found->source, tag, ContextKind::construction});
      }
      return request.complete();
    });
    finish(request);
  };
  for (Request* send : sends) receive_until(*send);
  Verdict verdict;
  const Subgroup everybody(communicator);
  receive_until(launch(communicator, everybody.allreduce(verdict)));

  std::vector<Edge> all;
  for (const auto& [rank, edges] : incoming) all.insert(all.end(), edges.begin(), edges.end());
  return all;
}

}  // namespace

std::shared_ptr<const Topology> distribute_graph(Communicator& communicator,
                                                 std::span<const Edge> edges, bool weighted) {
  // An edge from a rank to itself goes there once, and counts at both ends.
  EdgesByRank outgoing;
  for (const Edge& edge : edges) {
    outgoing[edge.source].push_back(edge);
    if (edge.destination != edge.source) outgoing[edge.destination].push_back(edge);
  }
  auto made = std::make_shared<Topology>();
  made->kind = MPI_DIST_GRAPH;
  made->weighted = weighted;
  for (const Edge& edge : deliver(communicator, outgoing)) {
    if (edge.destination == communicator.rank()) {
      made->neighbours.sources.push_back(edge.source);
      made->source_weights.push_back(edge.weight);
    }
    if (edge.source == communicator.rank()) {
      made->neighbours.destinations.push_back(edge.destination);
      made->destination_weights.push_back(edge.weight);
    }
  }
  return made;
}

}  // namespace mpix::core
