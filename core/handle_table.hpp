// Tables that lead from handles to objects: our handles, and those that the base issues.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

#include "core/error.hpp"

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
  std::mutex mutex_;
  std::uint32_t used_ = 0;
  std::deque<std::uint32_t>* freed_ = nullptr;
};

// One slot for each object that the base may allocate of one kind.
// Reading takes no lock. Slots never move and are never freed.
template <class Slot, class Kind>
class BaseHandleTable {
 public:
  using Handle = typename Kind::Handle;

  static bool covers(Handle handle) { return Kind::is_allocated_by_base(handle); }

  Slot* find(Handle handle) const {
    if (!covers(handle)) return nullptr;
    Slot* chunk = chunks_[Kind::base_slot_of(handle) / chunk_size].load(std::memory_order_acquire);
    return chunk ? chunk + Kind::base_slot_of(handle) % chunk_size : nullptr;
  }

  // For a handle that the table covers.
  Slot& make(Handle handle) {
    if (find(handle) == nullptr) {
      Slot* absent = nullptr;
      Slot* chunk = new Slot[chunk_size];
      if (!chunks_[Kind::base_slot_of(handle) / chunk_size].compare_exchange_strong(absent, chunk))
        delete[] chunk;
    }
    return *find(handle);
  }

 private:
  static constexpr std::size_t chunk_size = 2048;

  std::array<std::atomic<Slot*>, Kind::base_slots / chunk_size> chunks_{};
};

}  // namespace mpix::core
