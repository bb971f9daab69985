// Moves a subgroup's bytes along the binomial tree.
#include "core/collectives/subgroup.hpp"

#include "core/collectives/sized_messages.hpp"
#include "core/collectives/wire.hpp"

namespace mpix::core {

Task swap_bytes(Communicator& communicator, Partner partner, std::span<const std::byte> out,
                std::span<std::byte> in) {
  Pending receive =
      collectives::receive_part(communicator, bytes_at(in.data(), in.size()), partner);
  Pending send = collectives::send_part(communicator, bytes_at(out.data(), out.size()), partner);
  co_await send;
  co_await receive;
}

Subgroup::Subgroup(Communicator& communicator, Members members, int tag, ContextKind kind)
    : whole_(communicator),
      rank_at_(std::move(members.rank_at)),
      tree_(members.position, members.count, members.root, members.carry_tables ? 1 : 4),
      other_(members.count == 2 && !communicator.inter() ? 1 - members.position : -1),
      tag_(tag),
      kind_(kind) {}

Pending Subgroup::send(const Buffer& data, int position) const {
  return collectives::send_part(way_to(position), data, partner(position));
}

Pending Subgroup::receive(const Buffer& into, int position) const {
  return collectives::receive_part(way_to(position), into, partner(position));
}

Task Subgroup::broadcast(std::span<std::byte> bytes) const {
  const Buffer data = bytes_at(bytes.data(), bytes.size());
  if (!at_root()) co_await receive(data, tree_.parent());
  for (int level = tree_.levels() - 1; level >= 0; --level) {
    if (tree_.branch(level).head >= 0) co_await send(data, tree_.branch(level).head);
  }
}

Task Subgroup::gather(std::vector<std::byte>& bytes) const {
  for (int level = 0; level < tree_.levels(); ++level) {
    if (tree_.branch(level).head >= 0)
      co_await collectives::receive_sized(*this, bytes, tree_.branch(level).head);
  }
  if (!at_root()) co_await collectives::send_sized(*this, bytes, tree_.parent());
}

Task Subgroup::broadcast_sized(std::vector<std::byte>& bytes) const {
  if (!at_root()) {
    bytes.clear();
    co_await collectives::receive_sized(*this, bytes, tree_.parent());
  }
  for (int level = tree_.levels() - 1; level >= 0; --level) {
    if (tree_.branch(level).head >= 0)
      co_await collectives::send_sized(*this, bytes, tree_.branch(level).head);
  }
}

Task Subgroup::allgather(std::vector<std::byte>& bytes, std::vector<std::byte>& remote) const {
  if (other_ >= 0) {
    std::vector<std::byte> theirs;
    co_await collectives::swap_sized(*this, bytes, theirs, other_);
    bytes.insert(bytes.end(), theirs.begin(), theirs.end());
    co_return;
  }
  co_await gather(bytes);
  if (whole_.inter() && at_root())
    co_await collectives::swap_sized(*this, bytes, remote, remote_root);
  co_await broadcast_sized(bytes);
  if (whole_.inter()) co_await broadcast_sized(remote);
}

}  // namespace mpix::core
