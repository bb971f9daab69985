// Moves a subgroup's bytes along the binomial tree.
#include "core/collectives/subgroup.hpp"

namespace mpix::core {
namespace {

Region region_of(std::span<const std::byte> bytes) { return bytes_at(bytes.data(), bytes.size()); }

}  // namespace

Task swap_bytes(Communicator& communicator, Partner partner, std::span<const std::byte> out,
                std::span<std::byte> in) {
  Pending receive(start_receive(communicator, region_of(in), partner));
  Pending send(try_send(communicator, region_of(out), partner));
  co_await send;
  co_await receive;
}

Subgroup::Subgroup(Communicator& communicator, int root, int tag)
    : whole_(communicator),
      local_(communicator.inter() ? communicator.local_part() : communicator),
      tree_(communicator.rank(), communicator.size(), root),
      tag_(tag),
      kind_(ContextKind::construction) {}

Subgroup::Subgroup(Communicator& communicator, std::span<const int> ranks, int position, int tag)
    : whole_(communicator),
      local_(communicator),
      ranks_(ranks),
      tree_(position, static_cast<int>(ranks.size()), 0),
      tag_(tag),
      kind_(ContextKind::tagged_construction) {}

Pending Subgroup::send_to(int position, std::span<const std::byte> bytes) const {
  return Pending(try_send(local_, region_of(bytes), partner(position)));
}

Pending Subgroup::receive_from(int position, std::span<std::byte> bytes) const {
  return Pending(start_receive(local_, region_of(bytes), partner(position)));
}

Task Subgroup::broadcast(std::span<std::byte> bytes) const {
  if (!at_root()) {
    Pending receive = receive_from(tree_.parent(), bytes);
    co_await receive;
  }
  for (int level = tree_.levels() - 1; level >= 0; --level) {
    if (tree_.branch(level).head < 0) continue;
    Pending send = send_to(tree_.branch(level).head, bytes);
    co_await send;
  }
}

Task Subgroup::allgather(std::span<std::byte> table, std::size_t row_bytes) const {
  const auto rows = [&](collectives::Range positions) {
    return table.subspan(positions.first * row_bytes,
                         (positions.end - positions.first) * row_bytes);
  };
  for (int level = 0; level < tree_.levels(); ++level) {
    const auto branch = tree_.branch(level);
    if (branch.head < 0) continue;
    Pending receive = receive_from(branch.head, rows(branch.nodes));
    co_await receive;
  }
  const std::span<std::byte> gathered = rows(tree_.subtree());
  if (!at_root()) {
    Pending send = send_to(tree_.parent(), gathered);
    co_await send;
  } else if (whole_.inter()) {
    co_await swap_bytes(whole_, remote_root(), gathered, table.subspan(gathered.size()));
  }
  co_await broadcast(table);
}

}  // namespace mpix::core
