// One rank's arguments to a collective, checked, and in one form for all collectives.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/datatype/buffer.hpp"
#include "core/datatype/reduction.hpp"

namespace mpix::core {

inline Buffer no_buffer() { return bytes_at(nullptr, 0); }

// A buffer for each peer: equal ones that follow each other, or any at all.
struct Parts {
  Parts(const Buffer& first = no_buffer()) : first(first) {}
  Parts(std::vector<Buffer> list) : first(no_buffer()), list(std::move(list)) {}

  bool regular() const { return list.empty(); }
  Buffer operator()(int peer) const {
    if (regular()) return first.slice(peer * static_cast<std::ptrdiff_t>(first.count), first.count);
    if (peers.empty()) return list[peer];
    const auto found = std::ranges::lower_bound(peers, peer);
    return found != peers.end() && *found == peer ? list[found - peers.begin()] : no_buffer();
  }
  // Calls visit(peer, part) for the parts of the list that are not empty.
  template <class Visit>
  void for_each_listed(Visit visit) const {
    for (int i = 0; i < std::ssize(list); ++i) {
      if (list[i].bytes() != 0) visit(peers.empty() ? i : peers[i], list[i]);
    }
  }

  Buffer first;
  std::vector<Buffer> list;
  // If there are any, the list has only their parts. An all-to-all may leave out the empty ones.
  std::vector<int> peers;
};

enum class Collective : std::uint8_t {
  barrier,
  broadcast,
  gather,
  scatter,
  allgather,
  alltoall,
  reduce,
  allreduce,
  reduce_scatter,
  scan,
  exscan,
  neighbour_allgather,
  neighbour_alltoall,
};

// The letter that ends a collective's name. A call matches only those with the same one.
enum class Variant : std::uint8_t { regular, v, w };

// A side that has one buffer keeps it in `first`, and one that does not matter on this rank is
// empty. A broadcast has only `receive`. The parts that a reduce-scatter sends follow each other.
//
// MPI_IN_PLACE is spelled out: the side that it stands for names the same memory as the other.
struct Operation {
  // As an aggregate it would first be cleared, which takes a tenth of a small collective's time.
  Operation(Collective kind = Collective::barrier, Parts send = {}, Parts receive = {},
            int root = 0, std::optional<Reduction> reduction = std::nullopt, bool in_place = false,
            Variant variant = Variant::regular)
      : kind(kind),
        send(std::move(send)),
        receive(std::move(receive)),
        root(root),
        reduction(std::move(reduction)),
        in_place(in_place),
        variant(variant) {}

  Collective kind;
  Parts send;
  Parts receive;
  int root;  // as the user gave it
  std::optional<Reduction> reduction;
  bool in_place;  // set only for all-to-all and reduce-scatter, where it takes a copy
  Variant variant;
};

}  // namespace mpix::core
