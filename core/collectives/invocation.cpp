// The one copy of the inlined send and receive paths that all algorithms share.
#include "core/collectives/invocation.hpp"

namespace mpix::core::collectives {

Pending Invocation::send(const Buffer& data, int to) const {
  return Pending(try_send(*communicator, data, {to, tag, ContextKind::collective}));
}

Pending Invocation::receive(const Buffer& into, int from) const {
  return Pending(start_receive(*communicator, into, {from, tag, ContextKind::collective}));
}

Task InFlight::drain() {
  for (std::size_t i = 0; i < std::min(added_, pending_.size()); ++i) co_await pending_[i];
}

std::uint64_t token_for(Collective kind, std::size_t bytes, std::size_t count) {
  // Well mixed, so that neither users' data nor a sum of other tokens is taken for it.
  auto token = static_cast<std::uint64_t>(kind);
  for (const std::uint64_t part : {bytes, count, std::size_t{1}}) {
    token = (token + 1 + part) * 0x9e3779b97f4a7c15;
    token ^= token >> 29;
  }
  return token;
}

void note_disagreement(TeamSync& sync) {
  sync.note({MPI_ERR_TRUNCATE, "the ranks disagree on the size of the data"});
}

}  // namespace mpix::core::collectives
