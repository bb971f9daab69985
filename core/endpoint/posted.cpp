// Hashes posted receives, and searches them when there are wildcards.
#include "core/endpoint/posted.hpp"

namespace mpix::core {
namespace {

// Searching this far costs less than hashing does.
constexpr int most_passed = 8;

}  // namespace

void PostedQueue::hash_list() {
  while (list_ != nullptr) {
    PostedReceive& receive = unlink(list_);
    receive.order = ++hashed_;
    wildcards_ += receive.key.has_wildcard() ? 1 : 0;
    table_.push(receive);
  }
}

PostedReceive* PostedQueue::search(Key message) {
  if (table_.empty()) {
    KeyedItem** link = &list_;
    for (int passed = 0; passed < most_passed; ++passed, link = &(*link)->next) {
      if (*link == nullptr) return nullptr;
      if (matches((*link)->key, message)) return &unlink(*link);
    }
  }
  hash_list();
  if (wildcards_ == 0) return take_if(message, [](const PostedReceive&) { return true; });
  const auto order = [](KeyTable::Position place) {
    return static_cast<PostedReceive*>(*place)->order;
  };
  KeyTable::Position oldest = nullptr;
  for (const int source : {message.source(), int{MPI_ANY_SOURCE}}) {
    for (const int tag : {message.tag(), int{MPI_ANY_TAG}}) {
      const auto place = table_.find({message.context, source, tag});
      if (*place != nullptr && (oldest == nullptr || order(place) < order(oldest))) oldest = place;
    }
  }
  if (oldest == nullptr) return nullptr;
  auto& receive = static_cast<PostedReceive&>(table_.pop(oldest));
  wildcards_ -= receive.key.has_wildcard() ? 1 : 0;
  return &receive;
}

std::vector<KeyedItem*> PostedQueue::all() {
  hash_list();
  return table_.items();
}

bool PostedQueue::remove(PostedReceive& receive) {
  hash_list();
  if (!table_.remove(receive)) return false;
  wildcards_ -= receive.key.has_wildcard() ? 1 : 0;
  return true;
}

}  // namespace mpix::core
