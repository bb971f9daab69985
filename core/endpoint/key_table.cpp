// The table's rare operations.
#include "core/endpoint/key_table.hpp"

#include <utility>

namespace mpix::core {

bool KeyTable::remove(Filed& item) {
  if (item.previous == nullptr) return false;
  const Place place = find(item.key);
  if (*place == &item) {
    pop(place);
    return true;
  }
  item.previous->next = item.next;
  (item.next != nullptr ? item.next : *place)->previous = std::exchange(item.previous, nullptr);
  return true;
}

std::vector<Filed*> KeyTable::items() const {
  std::vector<Filed*> all;
  find_if([&](Filed& item) {
    all.push_back(&item);
    return false;
  });
  return all;
}

void KeyTable::grow() {
  const auto old = std::exchange(buckets_, std::vector<Filed*>(2 * buckets_.size()));
  --shift_;
  grow_at_ *= 2;
  for (Filed* head : old) {
    while (head != nullptr) {
      Filed*& bucket = buckets_[bucket_of(head->key)];
      Filed* const following = std::exchange(head->next_queue, bucket);
      bucket = std::exchange(head, following);
    }
  }
}

}  // namespace mpix::core
