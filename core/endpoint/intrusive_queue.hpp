// An intrusive queue.
#pragma once

namespace mpix::core {

// A first-in, first-out list through its items' own `next` links.
template <class Item>
class IntrusiveQueue {
 public:
  bool empty() const { return first_ == nullptr; }
  Item& front() const { return *first_; }
  void push(Item& item) {
    item.next = nullptr;
    if (first_ == nullptr) {
      first_ = &item;
    } else {
      last_->next = &item;
    }
    last_ = &item;
  }
  void pop() { first_ = static_cast<Item*>(first_->next); }

  struct Iterator {
    Item& operator*() const { return *item; }
    void operator++() { item = static_cast<Item*>(item->next); }
    bool operator==(const Iterator&) const = default;
    Item* item;
  };
  Iterator begin() const { return {first_}; }
  Iterator end() const { return {nullptr}; }

 private:
  Item* first_ = nullptr;
  Item* last_ = nullptr;
};

}  // namespace mpix::core
