// Collectives on bytes for communicator constructors. Unlike MPI's, they can run among any of a
// communicator's ranks, and on an intercommunicator each rank hears from both groups.
#pragma once

#include "core/collectives/binomial_tree.hpp"
#include "core/messages/tasks.hpp"

namespace mpix::core {

template <class Value>
std::span<std::byte> bytes_of(Value& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

Task swap_bytes(Communicator& communicator, Partner partner, std::span<const std::byte> out,
                std::span<std::byte> in);

// A tag on ContextKind::construction. Every rank must take these in the same order. Those from
// `construction_tags` on are for calls that are numbered by their checks.
inline constexpr int construction_tags = 1 << 30;
inline int next_construction(Communicator& communicator) {
  return static_cast<int>(communicator.constructions++ % construction_tags);
}

class Subgroup {
 public:
  // All of the local group. Every rank must make these in the same order.
  explicit Subgroup(Communicator& communicator, int root = 0)
      : Subgroup(communicator, root, next_construction(communicator)) {}
  Subgroup(Communicator& communicator, int root, int tag);
  // Only those in `ranks`, which outlives the subgroup. The caller is at `position` in it.
  Subgroup(Communicator& communicator, std::span<const int> ranks, int position, int tag);

  // The root gets all values of the local group, combined by Value::merge().
  template <class Value>
  Task reduce(Value& value) const {
    for (int level = 0; level < tree_.levels(); ++level) {
      if (tree_.branch(level).head < 0) continue;
      Value below;
      Pending receive = receive_from(tree_.branch(level).head, bytes_of(below));
      co_await receive;
      value.merge(below);
    }
    if (at_root()) co_return;
    Pending send = send_to(tree_.parent(), bytes_of(value));
    co_await send;
  }
  // All get the root's bytes.
  Task broadcast(std::span<std::byte> bytes) const;
  // All get all values combined, with those of the remote group if there is one.
  template <class Value>
  Task allreduce(Value& value) const {
    co_await reduce(value);
    if (whole_.inter() && at_root()) {
      Value remote;
      co_await swap_bytes(whole_, remote_root(), bytes_of(value), bytes_of(remote));
      value.merge(remote);
    }
    co_await broadcast(bytes_of(value));
  }
  // Completes a table with a row for each position, and then for each remote rank. The caller has
  // filled its own row.
  Task allgather(std::span<std::byte> table, std::size_t row_bytes) const;

 private:
  bool at_root() const { return tree_.parent() < 0; }
  Partner partner(int position) const {
    return {ranks_.empty() ? position : ranks_[position], tag_, kind_};
  }
  Partner remote_root() const { return {0, tag_, kind_}; }
  Pending send_to(int position, std::span<const std::byte> bytes) const;
  Pending receive_from(int position, std::span<std::byte> bytes) const;

  Communicator& whole_;
  Communicator& local_;
  std::span<const int> ranks_;
  collectives::BinomialTree tree_;
  int tag_;
  ContextKind kind_;
};

}  // namespace mpix::core
