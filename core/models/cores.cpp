// Exchanges the masks that the launcher gave.
#include "core/models/cores.hpp"

#include <bitset>
#include <system_error>

#include "core/progress/resources.hpp"
#include "core/progress/waiter.hpp"
#include "core/runtime.hpp"
#include "net/base.hpp"
#include "threads/placement.hpp"

namespace mpix::core {
namespace {

using Mask = std::bitset<8192>;  // the most processors that Linux can be built for

std::vector<std::vector<int>> masks_of_node(MPI_Comm world, const JobPlace& place,
                                            const std::vector<int>& allowed) {
  Mask own;
  for (const int thread : allowed) own.set(thread);
  std::vector<Mask> all(place.node_processes);
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPIX_BASE(Comm_split)(world, static_cast<int>(place.node), 0, &node);
  MPIX_BASE(Iallgather)
  (&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, node, &request);
  wait_for_base(request);
  MPIX_BASE(Comm_free)(&node);

  std::vector<std::vector<int>> masks;
  for (const Mask& mask : all) {
    std::vector<int>& threads = masks.emplace_back();
    for (std::size_t thread = 0; thread < mask.size(); ++thread) {
      if (mask[thread]) threads.push_back(static_cast<int>(thread));
    }
  }
  return masks;
}

void complain(int error) {
  warn(fmt::format("MPIX_BIND is core, but a thread could not be bound: {}",
                   std::generic_category().message(error)));
}

}  // namespace

std::vector<int> claim_cores(MPI_Comm world, const JobPlace& place, bool binds) {
  const threads::NodeTopology& given = node_topology(place);
  const auto masks = masks_of_node(world, place, given.allowed());
  if (!binds) return {};
  std::vector<int> kept = threads::divide_cores(given, masks, place.index_in_node);
  threads::start_binding(given.confined_to(kept), complain);
  return kept;
}

}  // namespace mpix::core
