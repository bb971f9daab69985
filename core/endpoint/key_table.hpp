// A hash table of queues, one for each combination of context, source and tag.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/context.hpp"

namespace mpix::core {

struct Key {
  Key() = default;
  Key(Context context, std::uint64_t source_and_tag)
      : context(context), source_and_tag(source_and_tag) {}
  Key(Context context, int source, int tag)
      : Key(context, std::uint64_t{static_cast<std::uint32_t>(source)} << 32 |
                         static_cast<std::uint32_t>(tag)) {}

  int source() const { return static_cast<int>(source_and_tag >> 32); }
  int tag() const { return static_cast<int>(source_and_tag); }
  // Both wildcards are negative.
  bool has_wildcard() const { return (source_and_tag & 0x8000'0000'8000'0000) != 0; }
  bool operator==(const Key&) const = default;

  Context context{};
  std::uint64_t source_and_tag = 0;
};

// The base of whatever a table holds.
struct KeyedItem {
  Key key;
  KeyedItem* next = nullptr;
  KeyedItem* previous = nullptr;    // the head's is the queue's last item; null outside a table
  KeyedItem* next_queue = nullptr;  // counts only at the head of a queue
};

// A bucket chains the heads of its queues, so a long queue never delays another key.
class KeyTable {
 public:
  // Points to the head of a queue, or to null.
  using Position = KeyedItem**;

  bool empty() const { return queues_ == 0; }

  Position find(Key key) {
    Position place = &buckets_[bucket_of(key)];
    while (*place != nullptr && (*place)->key != key) place = &(*place)->next_queue;
    return place;
  }

  void push(KeyedItem& item) noexcept {
    if (queues_ >= grow_at_) [[unlikely]]
      grow();
    item.next = nullptr;
    const Position place = find(item.key);
    if (KeyedItem* head = *place) {
      item.previous = head->previous;
      head->previous = item.previous->next = &item;
      return;
    }
    item.previous = &item;
    item.next_queue = nullptr;
    *place = &item;
    ++queues_;
  }

  KeyedItem& pop(Position place) {
    KeyedItem& head = **place;
    if (KeyedItem* second = head.next) {
      second->previous = head.previous;
      second->next_queue = head.next_queue;
      *place = second;
    } else {
      *place = head.next_queue;
      --queues_;
    }
    head.previous = nullptr;
    return head;
  }

  // Takes the item out from anywhere in its queue. False if it is not there.
  bool remove(KeyedItem& item);

  template <class Wanted>
  KeyedItem* find_if(Wanted wanted) const {
    if (empty()) return nullptr;
    for (KeyedItem* head : buckets_) {
      for (; head != nullptr; head = head->next_queue) {
        for (KeyedItem* item = head; item != nullptr; item = item->next) {
          if (wanted(*item)) return item;
        }
      }
    }
    return nullptr;
  }
  std::vector<KeyedItem*> items() const;

 private:
  static constexpr int first_bits = 6;

  std::size_t bucket_of(Key key) const {
    constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
    const auto context = static_cast<std::uint64_t>(key.context);
    return (std::rotl(context, 16) ^ key.source_and_tag) * golden >> shift_;
  }
  void grow() noexcept;

  std::vector<KeyedItem*> buckets_ = std::vector<KeyedItem*>(1 << first_bits);
  std::size_t queues_ = 0;
  std::size_t grow_at_ = 1 << (first_bits - 1);
  int shift_ = 64 - first_bits;
};

}  // namespace mpix::core
