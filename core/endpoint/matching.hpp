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

struct Posted : Filed {
  std::uint64_t order = 0;
};

// Messages mostly come in the order of their receives. So receives wait in a line, and are hashed
// only when a message passes the first few of them. A receive with wildcards is filed under its own
// key, so a message looks at four queues at most and takes the oldest of their heads.
class PostedReceives {
 public:
  PostedReceives() = default;
  PostedReceives(const PostedReceives&) = delete;
  PostedReceives& operator=(const PostedReceives&) = delete;

  [[gnu::always_inline]] void add(Posted& receive) {
    receive.next = nullptr;
    *std::exchange(end_of_line_, &receive.next) = &receive;
  }

  [[gnu::always_inline]] Posted* take(Key message) {
    Posted* receive = take_if(message, [](const Posted&) { return true; });
    return receive != nullptr ? receive : search(message);
  }

  // Without a call. Null also if the one that matches is not wanted, or is not easy to find.
  template <class Wanted>
  [[gnu::always_inline]] Posted* take_if(Key message, Wanted wanted) {
    if (!table_.empty()) {
      if (wildcards_ != 0) return nullptr;
      if (const auto place = table_.find(message); *place != nullptr) {
        if (!wanted(static_cast<Posted&>(**place))) return nullptr;
        return &static_cast<Posted&>(table_.pop(place));
      }
    }
    auto* first = static_cast<Posted*>(line_);
    if (first == nullptr || first->key != message || !wanted(*first)) return nullptr;
    return &leave_line(line_);
  }

  bool remove(Posted& receive);
  std::vector<Filed*> all();
  // In no particular order.
  template <class Wanted>
  Filed* find_if(Wanted wanted) const {
    for (Filed* receive = line_; receive != nullptr; receive = receive->next) {
      if (wanted(*receive)) return receive;
    }
    return table_.find_if(wanted);
  }

 private:
  Posted& leave_line(Filed*& link) {
    auto& receive = static_cast<Posted&>(*link);
    link = receive.next;
    if (link == nullptr) end_of_line_ = &link;
    return receive;
  }
  void file_line();
  Posted* search(Key message);

  Filed* line_ = nullptr;  // newer than all in the table
  Filed** end_of_line_ = &line_;
  KeyTable table_;
  std::uint64_t filed_ = 0;
  std::size_t wildcards_ = 0;  // in the table
};

}  // namespace mpix::core
