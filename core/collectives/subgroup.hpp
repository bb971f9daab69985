// Collectives on bytes, for constructors and for setting up lanes. Unlike MPI's, they can run among
// any of a communicator's ranks, and on an intercommunicator each rank hears from both groups.
#pragma once

#include <functional>

#include "core/collectives/binomial_tree.hpp"
#include "core/messages/tasks.hpp"

namespace mpix::core {

template <class Value>
std::span<std::byte> span_of(Value& value) {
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
  // Some ranks of the local group, of which the caller is at `position`.
  struct Members {
    int position = 0;
    int count = 0;
    std::function<int(int)> rank_at;  // null if positions are ranks
    int root = 0;                     // a position
    // Small values go faster through a low tree, and tables through a narrow one.
    bool carry_tables = false;
  };

  Subgroup(Communicator& communicator, Members members, int tag, ContextKind kind);
  // All of the local group. Without a tag, every rank must make these in the same order.
  Subgroup(Communicator& communicator, int root, int tag,
           ContextKind kind = ContextKind::construction)
      : Subgroup(communicator, {communicator.rank(), communicator.size(), {}, root}, tag, kind) {}
  explicit Subgroup(Communicator& communicator, int root = 0)
      : Subgroup(communicator, root, next_construction(communicator)) {}

  bool at_root() const { return tree_.parent() < 0; }

  // The root gets all values of the local group, combined by Value::merge().
  template <class Value>
  Task reduce(Value& value) const {
    for (int level = 0; level < tree_.levels(); ++level) {
      if (tree_.branch(level).head < 0) continue;
      Value below;
      Pending received = receive(bytes_at(&below, sizeof below), tree_.branch(level).head);
      co_await received;
      value.merge(below);
    }
    if (at_root()) co_return;
    Pending sent = send(bytes_at(&value, sizeof value), tree_.parent());
    co_await sent;
  }
  // All get the root's bytes.
  Task broadcast(std::span<std::byte> bytes) const;
  // All get all values combined, with those of the remote group if there is one.
  template <class Value>
  Task allreduce(Value& value) const {
    const bool is_pair = other_ >= 0;
    if (!is_pair) co_await reduce(value);
    if (is_pair || (whole_.inter() && at_root())) {
      Value theirs;
      const Partner with = partner(is_pair ? other_ : remote_root);
      co_await swap_bytes(whole_, with, span_of(value), span_of(theirs));
      value.merge(theirs);
    }
    if (!is_pair) co_await broadcast(span_of(value));
  }

  // The root's bytes are followed by those of all others, in no fixed order.
  Task gather(std::vector<std::byte>& bytes) const;
  // All get the root's bytes, however many they are.
  Task broadcast_sized(std::vector<std::byte>& bytes) const;
  // All get the bytes of all, and in `remote` those of the remote group if there is one.
  Task allgather(std::vector<std::byte>& bytes, std::vector<std::byte>& remote) const;

  // To and from a position.
  Pending send(const Buffer& data, int position) const;
  Pending receive(const Buffer& into, int position) const;

 private:
  static constexpr int remote_root = -1;

  Partner partner(int position) const {
    return {position == remote_root ? 0 : rank_at_ ? rank_at_(position) : position, tag_, kind_};
  }
  Communicator& way_to(int position) const {
    return whole_.inter() && position != remote_root ? whole_.local_part() : whole_;
  }

  Communicator& whole_;
  std::function<int(int)> rank_at_;
  collectives::BinomialTree tree_;
  int other_;  // where two ranks can simply swap their values, and otherwise -1
  int tag_;
  ContextKind kind_;
};

}  // namespace mpix::core
