// The table's rare operations.
#include "core/endpoint/key_table.hpp"

#include <new>
#include <utility>

namespace mpix::core {

bool KeyTable::remove(KeyedItem& item) {
  if (item.previous == nullptr) return false;
  const Position place = find(item.key);
  if (*place == &item) {
    pop(place);
    return true;
  }
  item.previous->next = item.next;
  (item.next != nullptr ? item.next : *place)->previous = std::exchange(item.previous, nullptr);
  return true;
}

std::vector<KeyedItem*> KeyTable::items() const {
  std::vector<KeyedItem*> all;
  find_if([&](KeyedItem& item) {
    all.push_back(&item);
    return false;
  });
  return all;
}

void KeyTable::grow() noexcept try {
  const auto old = std::exchange(buckets_, std::vector<KeyedItem*>(2 * buckets_.size()));
  --shift_;
  grow_at_ *= 2;
  for (KeyedItem* head : old) {
    while (head != nullptr) {
      KeyedItem*& bucket = buckets_[bucket_of(head->key)];
      KeyedItem* const following = std::exchange(head->next_queue, bucket);
      bucket = std::exchange(head, following);
    }
  }
} catch (const std::bad_alloc&) {
  // The chains get longer, until a later push finds the memory.
}

}  // namespace mpix::core
