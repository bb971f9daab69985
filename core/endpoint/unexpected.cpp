// The memory of unexpected messages, and their index for wildcards.
#include "core/endpoint/unexpected.hpp"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "core/endpoint/posted.hpp"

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
constexpr std::size_t pool_bytes = 128 * 1024;

int size_class(std::size_t bytes) { return std::bit_width(std::max(bytes, least_room) - 1); }
std::size_t allocation_of(int size_class) {
  return sizeof(UnexpectedMessage) + (std::size_t{1} << size_class);
}

}  // namespace

UnexpectedQueue::~UnexpectedQueue() {
  while (UnexpectedMessage* message = oldest_) {
    remove(*message);
    ::operator delete(message);
  }
  for (Spares& spares : spares_) {
    while (spares.first != nullptr)
      ::operator delete(std::exchange(spares.first, spares.first->next));
  }
}

UnexpectedMessage& UnexpectedQueue::add(Key key, net::Address from, std::uint8_t kind,
                                        std::span<const std::byte> payload) {
  const int size = size_class(payload.size());
  Spares& spares = spares_[size];
  void* memory = spares.first;
  const bool pooled = memory != nullptr || bytes_ < pool_bytes;
  if (memory != nullptr) {
    spares.first = spares.first->next;
    spares.bytes -= allocation_of(size);
  } else {
    memory =
        ::operator new(pooled ? allocation_of(size) : sizeof(UnexpectedMessage) + payload.size());
  }
  auto* message = new (memory) UnexpectedMessage{
      {key}, newest_, nullptr, nullptr, from, static_cast<std::uint32_t>(payload.size()),
      kind,  pooled};
  std::copy(payload.begin(), payload.end(), reinterpret_cast<std::byte*>(message + 1));
  (newest_ != nullptr ? newest_->newer : oldest_) = message;
  newest_ = message;
  for (UnexpectedMessage*& first : unindexed_) {
    if (first == nullptr) first = message;
  }
  table_.push(*message);
  bytes_ += message->footprint();
  deepest_ = std::max(deepest_, ++depth_);
  return *message;
}

UnexpectedMessage*& UnexpectedQueue::first_unindexed(Key receive) {
  if (receive.source() != MPI_ANY_SOURCE) return unindexed_[0];
  return unindexed_[receive.tag() != MPI_ANY_TAG ? 1 : 2];
}

void UnexpectedQueue::index_next(Key receive) {
  UnexpectedMessage*& message = first_unindexed(receive);
  const Key key(message->key.context,
                receive.source() == MPI_ANY_SOURCE ? MPI_ANY_SOURCE : message->key.source(),
                receive.tag() == MPI_ANY_TAG ? MPI_ANY_TAG : message->key.tag());
  message->entries = new WildcardEntry{{key}, message, message->entries};
  table_.push(*message->entries);
  message = message->newer;
}

UnexpectedMessage* UnexpectedQueue::search(Key receive) {
  if (!receive.has_wildcard()) return static_cast<UnexpectedMessage*>(*table_.find(receive));
  UnexpectedMessage*& next = first_unindexed(receive);
  if (next != oldest_) {
    if (KeyedItem* entry = *table_.find(receive))
      return static_cast<WildcardEntry*>(entry)->message;
  }
  while (next != nullptr && !matches(receive, next->key)) index_next(receive);
  return next;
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
  table_.remove(message);
  while (WildcardEntry* entry = message.entries) {
    message.entries = entry->sibling;
    table_.remove(*entry);
    delete entry;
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
  const int size = size_class(message.bytes);
  Spares& spares = spares_[size];
  if (!message.pooled || spares.bytes >= pool_bytes) return ::operator delete(&message);
  message.next = std::exchange(spares.first, &message);
  spares.bytes += allocation_of(size);
}

}  // namespace mpix::core
