// The parts of a peer that are not inlined.
#include "core/endpoint/peer.hpp"

#include <array>

namespace mpix::core {

void Peer::stage(const Region& from, std::size_t offset, std::span<std::byte> payload) const {
  threads::Copier& copier = local->copier();
  if (from.layout == nullptr)
    return copier.copy(payload.data(), from.data + offset, payload.size());
  if (copier.waive_copy(payload.size())) return from.read(offset, payload);
  // Streaming stores need whole lines.
  std::array<std::byte, net::local::Ring::max_payload> packed;
  from.read(offset, std::span(packed).first(payload.size()));
  copier.copy(payload.data(), packed.data(), payload.size());
}

Error Peer::loss() const {
  return {MPI_ERR_OTHER, fmt::format("an endpoint of process {} cannot be reached: {}",
                                     static_cast<int>(process_of(contact->address)), why_lost)};
}

}  // namespace mpix::core
