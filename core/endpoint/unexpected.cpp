// The memory of unexpected messages, and their index for wildcards.
#include "core/endpoint/unexpected.hpp"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "core/endpoint/posted.hpp"
#include "core/endpoint/region.hpp"

namespace mpix::core {

// Stands for a message in the table, under a key with wildcards.
struct WildcardEntry : KeyedItem {
  UnexpectedMessage* message = nullptr;
  WildcardEntry* sibling = nullptr;
};

namespace {

constexpr std::size_t least_room = 8;
// A shallow queue rounds sizes up and reuses the memory, so that steady traffic allocates nothing.
// A deep one allocates exact sizes, and frees them.
constexpr std::size_t pool_bytes = 512 * 1024;

int size_class(std::size_t bytes) { return std::bit_width(std::max(bytes, least_room) - 1); }
std::size_t allocation_of(int size_class) {
  return sizeof(UnexpectedMessage) + (std::size_t{1} << size_class);
}

}  // namespace

void* UnexpectedQueue::Spares::take(std::size_t size) {
  if (first == nullptr) return ::operator new(size);
  bytes -= size;
  return std::exchange(first, first->next);
}

void UnexpectedQueue::Spares::keep(KeyedItem* block, std::size_t size) {
  if (bytes >= pool_bytes) return ::operator delete(block);
  block->next = std::exchange(first, block);
  bytes += size;
}

void UnexpectedQueue::Spares::clear() {
  while (first != nullptr) ::operator delete(std::exchange(first, first->next));
}

UnexpectedQueue::~UnexpectedQueue() {
  while (UnexpectedMessage* message = oldest_) {
    remove(*message);
    ::operator delete(message);
  }
  for (Spares& spares : spares_) spares.clear();
  spare_entries_.clear();
}

UnexpectedMessage& UnexpectedQueue::add(Key key, net::Address from, std::uint8_t kind,
                                        std::span<const std::byte> payload) {
  const int size = size_class(payload.size());
  Spares& spares = spares_[size];
  const bool pooled = spares.first != nullptr || bytes_ < pool_bytes;
  void* memory = pooled ? spares.take(allocation_of(size))
                        : ::operator new(sizeof(UnexpectedMessage) + payload.size());
  auto* message = new (memory) UnexpectedMessage{
      {key}, newest_, nullptr, nullptr, from, static_cast<std::uint32_t>(payload.size()),
      kind,  pooled};
  copy_bytes(reinterpret_cast<std::byte*>(message + 1), payload.data(), payload.size());
  (newest_ != nullptr ? newest_->newer : oldest_) = message;
  newest_ = message;
  for (UnexpectedMessage*& first : unindexed_) {
    if (first == nullptr) first = message;
  }
  bytes_ += message->footprint();
  deepest_ = std::max(deepest_, ++depth_);
  return *message;
}

UnexpectedMessage*& UnexpectedQueue::first_unindexed(Key receive) {
  return unindexed_[(receive.source() == MPI_ANY_SOURCE ? 2 : 0) +
                    (receive.tag() == MPI_ANY_TAG ? 1 : 0)];
}

void UnexpectedQueue::index_next(Key receive) {
  UnexpectedMessage*& message = first_unindexed(receive);
  if (!receive.has_wildcard()) return table_.push(*std::exchange(message, message->newer));
  const Key key(message->key.context,
                receive.source() == MPI_ANY_SOURCE ? MPI_ANY_SOURCE : message->key.source(),
                receive.tag() == MPI_ANY_TAG ? MPI_ANY_TAG : message->key.tag());
  message->entries = new (spare_entries_.take(sizeof(WildcardEntry)))
      WildcardEntry{{key}, message, message->entries};
  table_.push(*message->entries);
  message = message->newer;
}

UnexpectedMessage* UnexpectedQueue::search(Key receive) {
  UnexpectedMessage*& next = first_unindexed(receive);
  if (next != oldest_) {
    if (KeyedItem* item = *table_.find(receive)) {
      return receive.has_wildcard() ? static_cast<WildcardEntry*>(item)->message
                                    : static_cast<UnexpectedMessage*>(item);
    }
  }
  while (next != nullptr && !matches(receive, next->key)) index_next(receive);
  return next;
}

UnexpectedMessage* UnexpectedQueue::chain_of(Key key) {
  while (first_unindexed(key) != nullptr) index_next(key);
  return static_cast<UnexpectedMessage*>(*table_.find(key));
}

std::vector<UnexpectedMessage*> UnexpectedQueue::all_in(Context context) {
  const Key any(context, MPI_ANY_SOURCE, MPI_ANY_TAG);
  while (first_unindexed(any) != nullptr) index_next(any);
  std::vector<UnexpectedMessage*> all;
  for (KeyedItem* entry = *table_.find(any); entry != nullptr; entry = entry->next)
    all.push_back(static_cast<WildcardEntry*>(entry)->message);
  return all;
}

void UnexpectedQueue::remove(UnexpectedMessage& message) {
  if (message.previous != nullptr) table_.remove(message);
  while (WildcardEntry* entry = message.entries) {
    message.entries = entry->sibling;
    table_.remove(*entry);
    spare_entries_.keep(entry, sizeof *entry);
  }
  for (UnexpectedMessage*& first : unindexed_) {
    if (first == &message) first = message.newer;
  }
  (message.older != nullptr ? message.older->newer : oldest_) = message.newer;
  (message.newer != nullptr ? message.newer->older : newest_) = message.older;
  bytes_ -= message.footprint();
  --depth_;
}

void UnexpectedQueue::recycle(UnexpectedMessage& message) {
  if (!message.pooled) return ::operator delete(&message);
  const int size = size_class(message.bytes);
  spares_[size].keep(&message, allocation_of(size));
}

}  // namespace mpix::core
