// Chooses which ports exchange probes at creation.
#pragma once

#include <algorithm>
#include <set>
#include <span>
#include <vector>

#include "net/transport.hpp"

namespace mpix::net {

// The first endpoint on each device of each node stands for that device. These form a ring, in
// which each tries those near it, which are more than a node has. Networks that do not reach each
// other must meet somewhere in it.
//
// `device_of(card)` gives an optional value that tells a node's devices apart, and is empty if the
// endpoint's port did not open.
template <class DeviceOf>
std::vector<const Card*> neighbours_to_probe(std::span<const Card> cards, Address own,
                                             TransportId transport, DeviceOf device_of) {
  std::set<std::pair<Process, decltype(device_of(cards[0]))>> devices;
  std::vector<const Card*> ring;
  for (const Card& card : cards) {
    if (!card.transports.has(transport)) continue;
    const auto device = device_of(card);
    if (device && devices.emplace(card.node, device).second) ring.push_back(&card);
  }
  // The two sides of an intercommunicator list the cards in different orders.
  std::ranges::sort(ring, {},
                    [](const Card* card) { return std::pair(card->node, card->address); });
  const std::size_t place = std::ranges::find(ring, own, &Card::address) - ring.begin();
  std::vector<const Card*> neighbours;
  for (std::size_t i = 0; i < ring.size() && place < ring.size(); ++i) {
    const std::size_t apart = std::max(i, place) - std::min(i, place);
    if (apart != 0 && std::min(apart, ring.size() - apart) <= Port::probe_reach &&
        route(*ring[place], *ring[i]) == transport) {
      neighbours.push_back(ring[i]);
    }
  }
  return neighbours;
}

}  // namespace mpix::net
