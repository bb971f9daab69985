// Datagrams that test a way through the network, outside any channel.
#include <fmt/core.h>

#include <algorithm>

#include "net/probe_ring.hpp"
#include "net/verbs/endpoint_port.hpp"

namespace mpix::net::verbs {

bool EndpointPort::send_probe(Probe probe, Queues& from, Path& path, const PortAddress& to,
                              int rail) {
  const auto [handle, error] = path.find(errands_, from.adapter(), to.rails[rail].location);
  if (error != 0 || !from.sends_datagrams()) return true;
  std::byte* const buffer = from.next_buffer(from.datagrams());
  if (handle == nullptr || buffer == nullptr) return false;
  new (buffer) Header{.key = to.key,
                      .from = address_,
                      .flags = Header::is_probe,
                      .kind = static_cast<std::uint8_t>(probe),
                      .moves = moves_};
  from.send(from.datagrams(), {buffer, sizeof(Header)},
            {handle, to.rails[rail].queue_pair, to.queue_key}, true, false);
  return true;
}

void EndpointPort::take_probe(const Header& header) {
  switch (static_cast<Probe>(header.kind)) {
    case Probe::creation:
      if (!neighbours_) return;
      for (Neighbour& neighbour : *neighbours_) neighbour.heard |= neighbour.address == header.from;
      return;
    case Probe::search:
      if (PeerLink* const link = link_from(header.from)) link->answer_search(header);
      return;
    case Probe::homecoming: homecomings_ += header.from == address_ ? 1 : 0; return;
    default: ++dropped_packets_;
  }
}

void EndpointPort::choose_neighbours(std::span<const net::Card> cards) {
  neighbours_.emplace();
  const auto port_of = [](const net::Card& card) {
    const RailAddress home = address_of(card).home();
    return home.exists() ? std::optional(home.location.id()) : std::nullopt;
  };
  for (const net::Card* card : neighbours_to_probe(cards, address_, TransportId::verbs, port_of)) {
    Neighbour& neighbour = neighbours_->emplace_back();
    neighbour.address = card->address;
    neighbour.port = address_of(*card);
  }
}

// Only probes can arrive, since no peer leaves creation before this has returned for the last time.
std::string EndpointPort::probe(std::span<const net::Card> cards, bool send) {
  if (!neighbours_) choose_neighbours(cards);
  if (neighbours_->empty()) return {};
  for (Neighbour& neighbour : *neighbours_) neighbour.due |= send;
  do {
    for (Neighbour& neighbour : *neighbours_) {
      if (neighbour.due)
        neighbour.due = !send_probe(Probe::creation, *active_, neighbour.path, neighbour.port, 0);
    }
  } while (errands_.run_one() || poll_rail(*active_) > 0);
  const auto silent = std::ranges::find(*neighbours_, false, &Neighbour::heard);
  if (silent == neighbours_->end()) return {};
  return fmt::format(
      "no packet reaches {} from the adapter of process {}; if they are on separate networks, name "
      "the ports of one in MPIX_VERBS_DEVICES",
      active_->adapter().name(), static_cast<int>(process_of(silent->address)));
}

}  // namespace mpix::net::verbs
