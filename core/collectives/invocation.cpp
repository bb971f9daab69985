// Operations in flight, and tokens.
#include "core/collectives/invocation.hpp"

#include "core/hash.hpp"

namespace mpix::core::collectives {

Task InFlight::drain() {
  for (std::size_t i = 0; i < std::min(added_, pending_.size()); ++i) co_await pending_[i];
}

std::uint64_t token_for(Collective kind, std::size_t bytes, std::size_t count) {
  // Well mixed, so that neither users' data nor a sum of other tokens is taken for it.
  return mix(mix(static_cast<std::uint64_t>(kind), bytes), count);
}

void check_complete(TeamSync& sync, const Outcome& outcome, const Buffer& bytes, int source) {
  if (outcome.bytes == bytes.count) return;
  check_exact(sync, outcome.bytes, bytes.count, source);
  std::fill_n(bytes.origin, bytes.count, std::byte{});
}

void note_disagreement(TeamSync& sync) {
  sync.note({MPI_ERR_TRUNCATE, "the ranks disagree on the size of the data"});
}

}  // namespace mpix::core::collectives
