// Tables that lead from handles to objects: our handles, and those that the base issues.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

#include "core/error.hpp"
#include "threads/adaptive_mutex.hpp"

namespace mpix::core {

// Handles for objects of one kind, which it does not own. Look-up takes no lock. Declare one
// `constinit`, at namespace scope: its untouched slots then cost no memory.
template <class Object, class Kind>
class HandleTable {
 public:
  using Handle = typename Kind::Handle;
  static constexpr std::uint32_t capacity = 1U << 20;

  // Null for a handle that is stale, or not from this table.
  Object* find(Handle handle) const {
    const std::uint32_t index = Kind::index_of(handle);
    return index < capacity ? slot(index).load(std::memory_order_acquire) : nullptr;
  }

  // A null object takes a handle whose meaning the caller keeps elsewhere.
  Handle add(Object* object) {
    const std::lock_guard lock(mutex_);
    std::uint32_t index = first_index + used_;
    if (freed_ != nullptr && freed_->size() > (index < capacity ? rest : 0)) {
      index = freed_->front();
      freed_->pop_front();
    } else if (index < capacity) {
      ++used_;
    } else {
      fail(MPI_ERR_OTHER, "this process has {} handles of that kind alive: free some", used_);
    }
    slot(index).store(object, std::memory_order_release);
    return Kind::make(index);
  }

  void remove(Handle handle) {
    const std::lock_guard lock(mutex_);
    slot(Kind::index_of(handle)).store(nullptr, std::memory_order_relaxed);
    if (freed_ == nullptr) freed_ = new std::deque<std::uint32_t>;
    freed_->push_back(Kind::index_of(handle));
  }

  template <class Visit>
  void for_each(Visit visit) {
    for (std::uint32_t index = first_index; index < first_index + used_; ++index) {
      if (Object* object = slot(index).load()) visit(*object);
    }
  }

 private:
  static constexpr std::uint32_t first_index = 16;
  // A slot rests while this many others are freed, so that a stale handle is likely to be caught.
  static constexpr std::size_t rest = 1024;

  std::atomic_ref<Object*> slot(std::uint32_t index) const {
    return std::atomic_ref<Object*>(slots_[index]);
  }

  // Not std::atomic, whose million constructors exceed what Clang evaluates at compile time.
  mutable Object* slots_[capacity]{};
  // Apart from the table, which takes no room in the file only if it is all zeros.
  static inline threads::AdaptiveMutex mutex_;
  std::uint32_t used_ = 0;
  std::deque<std::uint32_t>* freed_ = nullptr;
};

// A slot for each handle of one kind that the base has allocated. Reading takes no lock. Slots
// never move and are never freed: the base uses its handles again.
template <class Slot, class Kind>
class BaseHandleTable {
 public:
  using Handle = typename Kind::Handle;

  static bool covers(Handle handle) { return Kind::is_allocated_by_base(handle); }

  Slot* find(Handle handle) const {
    Node* node = buckets_[bucket_of(handle)].load(std::memory_order_acquire);
    while (node != nullptr && node->handle != handle) node = node->next;
    return node != nullptr ? &node->slot : nullptr;
  }

  // For a handle that the table covers.
  Slot& make(Handle handle) {
    const std::lock_guard lock(mutex_);
    if (Slot* found = find(handle)) return *found;
    std::atomic<Node*>& bucket = buckets_[bucket_of(handle)];
    bucket = new Node{handle, bucket.load()};
    return bucket.load()->slot;
  }

 private:
  struct Node {
    Handle handle;
    Node* next;
    Slot slot{};
  };

  // A prime, so that both consecutive integers and aligned addresses spread evenly.
  static constexpr std::size_t bucket_count = 65521;
  static std::size_t bucket_of(Handle handle) { return abi::number_of(handle) % bucket_count; }

  std::array<std::atomic<Node*>, bucket_count> buckets_{};
  std::mutex mutex_;
};

}  // namespace mpix::core
