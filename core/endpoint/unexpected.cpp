// The memory of unexpected messages, and their index for wildcards.
#include "core/endpoint/unexpected.hpp"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "core/endpoint/matching.hpp"

namespace mpix::core {

// Stands for a message in the table, under a key with wildcards.
struct WildcardEntry : Filed {
  Arrival* arrival = nullptr;
  WildcardEntry* sibling = nullptr;
};

namespace {

constexpr std::size_t least_room = 8;
// A shallow queue rounds sizes up and reuses the memory, so that steady traffic allocates nothing.
// A deep one allocates exact sizes, and frees them.
constexpr std::size_t pool_bytes = 128 * 1024;

int size_class(std::size_t bytes) { return std::bit_width(std::max(bytes, least_room) - 1); }
std::size_t allocation_of(int size_class) {
  return sizeof(Arrival) + (std::size_t{1} << size_class);
}

}  // namespace

UnexpectedMessages::~UnexpectedMessages() {
  while (Arrival* arrival = oldest_) {
    remove(*arrival);
    ::operator delete(arrival);
  }
  for (Spares& spares : spares_) {
    while (spares.first != nullptr)
      ::operator delete(std::exchange(spares.first, spares.first->next));
  }
}

Arrival& UnexpectedMessages::add(Key key, net::Address from, std::uint8_t kind,
                                 std::span<const std::byte> payload) {
  table_.make_room();
  const int size = size_class(payload.size());
  Spares& spares = spares_[size];
  void* memory = spares.first;
  const bool pooled = memory != nullptr || bytes_ < pool_bytes;
  if (memory != nullptr) {
    spares.first = spares.first->next;
    spares.bytes -= allocation_of(size);
  } else {
    memory = ::operator new(pooled ? allocation_of(size) : sizeof(Arrival) + payload.size());
  }
  auto* arrival = new (memory)
      Arrival{{key}, newest_, nullptr, nullptr, from, static_cast<std::uint32_t>(payload.size()),
              kind,  pooled};
  std::copy(payload.begin(), payload.end(), reinterpret_cast<std::byte*>(arrival + 1));
  (newest_ != nullptr ? newest_->newer : oldest_) = arrival;
  newest_ = arrival;
  for (Arrival*& first : unindexed_) {
    if (first == nullptr) first = arrival;
  }
  table_.push(*arrival);
  bytes_ += arrival->footprint();
  deepest_ = std::max(deepest_, ++depth_);
  return *arrival;
}

Arrival*& UnexpectedMessages::first_unindexed(Key receive) {
  if (receive.source() != MPI_ANY_SOURCE) return unindexed_[0];
  return unindexed_[receive.tag() != MPI_ANY_TAG ? 1 : 2];
}

void UnexpectedMessages::index_next(Key receive) {
  Arrival*& arrival = first_unindexed(receive);
  const Key key(arrival->key.context,
                receive.source() == MPI_ANY_SOURCE ? MPI_ANY_SOURCE : arrival->key.source(),
                receive.tag() == MPI_ANY_TAG ? MPI_ANY_TAG : arrival->key.tag());
  table_.make_room();
  arrival->entries = new WildcardEntry{{key}, arrival, arrival->entries};
  table_.push(*arrival->entries);
  arrival = arrival->newer;
}

Arrival* UnexpectedMessages::search(Key receive) {
  if (!receive.has_wildcard()) return static_cast<Arrival*>(*table_.find(receive));
  Arrival*& next = first_unindexed(receive);
  if (next != oldest_) {
    if (Filed* entry = *table_.find(receive)) return static_cast<WildcardEntry*>(entry)->arrival;
  }
  while (next != nullptr && !matches(receive, next->key)) index_next(receive);
  return next;
}

std::vector<Arrival*> UnexpectedMessages::all_in(Context context) {
  const Key any(context, MPI_ANY_SOURCE, MPI_ANY_TAG);
  while (first_unindexed(any) != nullptr) index_next(any);
  std::vector<Arrival*> all;
  for (Filed* entry = *table_.find(any); entry != nullptr; entry = entry->next)
    all.push_back(static_cast<WildcardEntry*>(entry)->arrival);
  return all;
}

void UnexpectedMessages::remove(Arrival& arrival) {
  table_.remove(arrival);
  while (WildcardEntry* entry = arrival.entries) {
    arrival.entries = entry->sibling;
    table_.remove(*entry);
    delete entry;
  }
  for (Arrival*& first : unindexed_) {
    if (first == &arrival) first = arrival.newer;
  }
  (arrival.older != nullptr ? arrival.older->newer : oldest_) = arrival.newer;
  (arrival.newer != nullptr ? arrival.newer->older : newest_) = arrival.older;
  bytes_ -= arrival.footprint();
  --depth_;
}

void UnexpectedMessages::recycle(Arrival& arrival) {
  const int size = size_class(arrival.bytes);
  Spares& spares = spares_[size];
  if (!arrival.pooled || spares.bytes >= pool_bytes) return ::operator delete(&arrival);
  arrival.next = std::exchange(spares.first, &arrival);
  spares.bytes += allocation_of(size);
}

}  // namespace mpix::core
