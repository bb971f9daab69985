// The posted receive queue, and MPI's rule for which receive a message matches.
#pragma once

#include <mpi.h>

#include <utility>

#include "core/endpoint/key_table.hpp"

namespace mpix::core {

inline bool matches(Key receive, Key message) {
  return receive.context == message.context &&
         (receive.source() == MPI_ANY_SOURCE || receive.source() == message.source()) &&
         (receive.tag() == MPI_ANY_TAG || receive.tag() == message.tag());
}

struct PostedReceive : KeyedItem {
  std::uint64_t order = 0;
};

// Messages mostly come in the order of their receives. So receives wait in a list, and are hashed
// only when a message matches none of the first few. A receive with wildcards is hashed under its
// own key, so a message looks at four buckets at most and takes the oldest of their heads.
class PostedQueue {
 public:
  PostedQueue() = default;
  PostedQueue(const PostedQueue&) = delete;
  PostedQueue& operator=(const PostedQueue&) = delete;

  bool empty() const { return list_ == nullptr && table_.empty(); }

  [[gnu::always_inline]] void add(PostedReceive& receive) {
    receive.next = nullptr;
    *std::exchange(end_of_list_, &receive.next) = &receive;
  }

  [[gnu::always_inline]] PostedReceive* take(Key message) {
    PostedReceive* receive = take_if(message, [](const PostedReceive&) { return true; });
    return receive != nullptr ? receive : search(message);
  }

  // The inlined part of take(). Null also if the match is not `wanted`, or needs a search.
  template <class Wanted>
  [[gnu::always_inline]] PostedReceive* take_if(Key message, Wanted wanted) {
    if (!table_.empty()) {
      if (wildcards_ != 0) return nullptr;
      if (const auto place = table_.find(message); *place != nullptr) {
        if (!wanted(static_cast<PostedReceive&>(**place))) return nullptr;
        return &static_cast<PostedReceive&>(table_.pop(place));
      }
    }
    auto* first = static_cast<PostedReceive*>(list_);
    if (first == nullptr || (first->key != message && !matches(first->key, message)) ||
        !wanted(*first))
      return nullptr;
    return &unlink(list_);
  }

  bool remove(PostedReceive& receive);
  std::vector<KeyedItem*> all();
  // In no particular order.
  template <class Wanted>
  KeyedItem* find_if(Wanted wanted) const {
    for (KeyedItem* receive = list_; receive != nullptr; receive = receive->next) {
      if (wanted(*receive)) return receive;
    }
    return table_.find_if(wanted);
  }

 private:
  PostedReceive& unlink(KeyedItem*& link) {
    auto& receive = static_cast<PostedReceive&>(*link);
    link = receive.next;
    if (link == nullptr) end_of_list_ = &link;
    return receive;
  }
  void hash_list();
  PostedReceive* search(Key message);

  KeyedItem* list_ = nullptr;  // newer than all in the table
  KeyedItem** end_of_list_ = &list_;
  KeyTable table_;
  std::uint64_t hashed_ = 0;
  std::size_t wildcards_ = 0;  // in the table
};

}  // namespace mpix::core
