// The messages that test the network at creation, outside any link.
#include <fmt/core.h>

#include "net/ofi/endpoint_port.hpp"
#include "net/probe_ring.hpp"

namespace mpix::net::ofi {

// Its name is never released: that could close a connection which a link has begun to use.
EndpointPort::Neighbour& EndpointPort::neighbour(Address address, const Name& name) {
  const auto found = std::ranges::find(*neighbours_, address, &Neighbour::address);
  if (found != neighbours_->end()) return *found;
  return neighbours_->emplace_back(Neighbour{address, domain_->resolve(name)});
}

void EndpointPort::send_probe(Neighbour& to) {
  Frame* const frame = frames_.spare(false);
  if (frame == nullptr || to.destination == FI_ADDR_NOTAVAIL) return;
  const Header header{.key = key_of(job_, to.address), .from = address_, .flags = Header::is_probe};
  const std::size_t bytes = encode(frame->data, 0, header, &port_address_);
  const ssize_t result = domain_->send(frame->posting(bytes), to.destination);
  if (result == -FI_EAGAIN) return;
  to.sent = true;
  if (result != 0) {
    probe_fault_ = domain_->error_text(result);
    return;
  }
  frame->link = nullptr;
  frames_.note_spare_posted();
}

// Only probes can arrive, since no peer leaves creation before this has returned for the last time.
// Every probe is answered, since a fallback can change whom a process takes for its neighbours.
std::string EndpointPort::probe(std::span<const Card> cards, bool send) {
  if (!neighbours_) {
    neighbours_.emplace();
    // A job on one node has one device or few, so there each process stands for itself.
    const bool one_node =
        std::ranges::all_of(cards, [&](const Card& card) { return card.node == cards[0].node; });
    const auto device_of = [&](const Card& card) -> std::optional<int> {
      const PortAddress port = address_of(card);
      if (!port.exists()) return {};
      return one_node ? static_cast<int>(process_of(card.address)) : port.device;
    };
    for (const Card* card : neighbours_to_probe(cards, address_, TransportId::ofi, device_of)) {
      const PortAddress port = address_of(*card);
      if (port.dialect == port_address_.dialect) neighbour(card->address, port.name);
    }
  }
  // A probe can be lost with a connection that crosses the neighbour's.
  for (Neighbour& each : *neighbours_) each.sent &= !send;
  do {
    for (std::list<Frame>& arrived = frames_.arrived(); !arrived.empty();) {
      Frame& frame = arrived.front();
      Record record;
      if (decode({frame.data, frame.bytes}, key_of(job_, address_), record) &&
          record.header.has(Header::is_probe)) {
        neighbour(record.header.from, record.sender()).heard = true;
      }
      frames_.recycle(frame);
    }
    repost();
    for (Neighbour& each : *neighbours_) {
      if (!each.sent) send_probe(each);
    }
  } while (read_completions());

  if (fault_ != nullptr) return describe_breakdown();
  const auto silent = std::ranges::find(*neighbours_, false, &Neighbour::heard);
  if (silent == neighbours_->end()) return {};
  return fmt::format(
      "no message reaches {} on {} from process {}{}; choose a network that all nodes share with "
      "the provider's settings, such as FI_TCP_IFACE",
      provider(), domain_->info().domain_attr->name, static_cast<int>(process_of(silent->address)),
      probe_fault_ != nullptr ? fmt::format(" (a send failed: {})", probe_fault_) : "");
}

}  // namespace mpix::net::ofi
