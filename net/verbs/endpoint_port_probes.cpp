// Datagrams that test a way through the network, outside any channel.
#include <fmt/core.h>

#include <algorithm>
#include <set>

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

// The first endpoint on each port of each node stands for that port. These form a ring, in which
// each tries those near it, which are more than a node has. Fabrics that do not reach each other
// must meet somewhere in it.
void EndpointPort::choose_neighbours(std::span<const net::Card> cards) {
  neighbours_.emplace();
  std::set<std::pair<Process, Location::Id>> ports;
  std::vector<const net::Card*> ring;
  for (const net::Card& card : cards) {
    const RailAddress home = address_of(card).home();
    if (card.transports.has(TransportId::verbs) && home.exists() &&
        ports.emplace(card.node, home.location.id()).second) {
      ring.push_back(&card);
    }
  }
  // The two sides of an intercommunicator list the cards in different orders.
  std::ranges::sort(ring, {},
                    [](const net::Card* card) { return std::pair(card->node, card->address); });
  const std::size_t own = std::ranges::find(ring, address_, &net::Card::address) - ring.begin();
  for (std::size_t i = 0; i < ring.size() && own < ring.size(); ++i) {
    const std::size_t apart = std::max(i, own) - std::min(i, own);
    if (apart == 0 || std::min(apart, ring.size() - apart) > probe_reach ||
        route(*ring[own], *ring[i]) != TransportId::verbs) {
      continue;
    }
    Neighbour& neighbour = neighbours_->emplace_back();
    neighbour.address = ring[i]->address;
    neighbour.port = address_of(*ring[i]);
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
