// Routing, and the process's directory of cards.
#include "net/card.hpp"

#include <mutex>
#include <unordered_map>

#include "net/card_table.hpp"

namespace mpix::net {
namespace {

struct Directory {
  std::mutex mutex;
  std::unordered_map<Address, std::weak_ptr<const Card>> cards;
};

// Never destroyed: a program that exits without finalizing leaves threads that still use it.
Directory& directory() {
  static auto* const instance = new Directory;
  return *instance;
}

void forget(const Card* card) {
  const std::unique_ptr<const Card> owned(card);
  const std::lock_guard lock(directory().mutex);
  const auto found = directory().cards.find(card->address);
  if (found != directory().cards.end() && found->second.expired()) directory().cards.erase(found);
}

Contact find_remembered(Address address) {
  const std::lock_guard lock(directory().mutex);
  const auto found = directory().cards.find(address);
  return found == directory().cards.end() ? nullptr : found->second.lock();
}

}  // namespace

std::optional<TransportId> route(const Card& one, const Card& other) {
  const Locality distance = process_of(one.address) == process_of(other.address) ? Locality::process
                            : one.node == other.node                             ? Locality::node
                                                                                 : Locality::job;
  const TransportSet common = one.transports & other.transports;
  for (const TransportId id : all_transports) {
    if (common.has(id) && traits_of(id).locality >= distance) return id;
  }
  return {};
}

bool allows_direct_access(const Card& card) { return card.transports.has(TransportId::thread); }

bool allows_shared_memory(const Card& card) { return card.transports.has(TransportId::shm); }

Contact remember_card(const Card& card) {
  if (Contact known = find_remembered(card.address)) return known;
  // Made outside the lock, which its deleter takes.
  Contact made(new Card(card), forget);
  const std::lock_guard lock(directory().mutex);
  auto& entry = directory().cards[card.address];
  if (Contact known = entry.lock()) return known;
  entry = made;
  return made;
}

Contact find_card(Address address) {
  if (Contact known = find_remembered(address)) return known;
  const std::optional<Card> card = CardTable::find_published(address);
  return card ? remember_card(*card) : nullptr;
}

}  // namespace mpix::net
