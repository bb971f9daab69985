// Turns a collective's arguments into a signature, and a signature into bytes and back.
#include "core/diagnosis/signature.hpp"

#include <cstring>

#include "core/communicator/communicator.hpp"
#include "core/communicator/topology.hpp"
#include "core/diagnosis/call_name.hpp"

namespace mpix::core {
namespace {

using Sizes = std::vector<std::uint64_t>;

Sizes sizes_of(const Parts& parts) {
  if (parts.regular()) return {parts.first.bytes()};
  Sizes sizes;
  for (const Buffer& part : parts.list) sizes.push_back(part.bytes());
  return sizes;
}

// A peer may be a neighbour more than once.
Sizes sizes_by_peer(const Parts& parts, const std::vector<int>& neighbours, int peers) {
  Sizes sizes(peers);
  for (int i = 0; i < std::ssize(neighbours); ++i) {
    if (neighbours[i] != MPI_PROC_NULL) sizes[neighbours[i]] += parts(i).bytes();
  }
  return sizes;
}

}  // namespace

CallSignature::CallSignature(const Communicator& communicator, const Operation& operation,
                             Form form)
    : gives(sizes_of(operation.send)), takes(sizes_of(operation.receive)) {
  current_call().copy(fixed.call.data(), fixed.call.size() - 1);
  fixed.kind = operation.kind;
  fixed.form = form;
  fixed.variant = operation.variant;
  fixed.root = operation.root;
  if (const auto& reduction = operation.reduction) {
    fixed.op = reduction->op();
    fixed.commutative = reduction->commutative();
  }
  switch (operation.kind) {
    case Collective::broadcast: gives = takes; break;
    case Collective::exscan: takes = gives; break;
    case Collective::allgather:
    case Collective::alltoall:
      if (operation.in_place) gives = takes;
      break;
    case Collective::reduce_scatter:
      // Each group cuts the other's result in its own way, so only the totals must agree.
      if (communicator.inter()) {
        gives = takes = {0};
        for (int rank = 0; rank < communicator.size(); ++rank)
          takes[0] = gives[0] += operation.send(rank).bytes();
      }
      break;
    case Collective::neighbour_allgather:
    case Collective::neighbour_alltoall: {
      const Neighbours& neighbours = *neighbours_of(communicator);
      gives = sizes_by_peer(operation.send, neighbours.destinations, communicator.size());
      takes = sizes_by_peer(operation.receive, neighbours.sources, communicator.size());
      break;
    }
    default: break;
  }
}

// The fixed part, and then words: how many `gives` there are, those, and the `takes`.
std::vector<std::byte> CallSignature::encode() const {
  Sizes words{gives.size()};
  words.insert(words.end(), gives.begin(), gives.end());
  words.insert(words.end(), takes.begin(), takes.end());
  std::vector<std::byte> encoded(sizeof fixed + words.size() * sizeof words[0]);
  std::memcpy(encoded.data(), &fixed, sizeof fixed);
  std::memcpy(encoded.data() + sizeof fixed, words.data(), words.size() * sizeof words[0]);
  return encoded;
}

CallSignature::CallSignature(std::span<const std::byte> encoded) {
  Sizes words((encoded.size() - sizeof fixed) / sizeof(std::uint64_t));
  std::memcpy(&fixed, encoded.data(), sizeof fixed);
  std::memcpy(words.data(), encoded.data() + sizeof fixed, words.size() * sizeof words[0]);
  const auto middle = words.begin() + 1 + static_cast<std::ptrdiff_t>(words[0]);
  gives.assign(words.begin() + 1, middle);
  takes.assign(middle, words.end());
}

std::size_t CallSignature::most_bytes(int peers) {
  return sizeof(Fixed) + (1 + 2 * static_cast<std::size_t>(peers)) * sizeof(std::uint64_t);
}

}  // namespace mpix::core
