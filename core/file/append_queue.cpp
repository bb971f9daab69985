// Flat combining: a rank queues its record, and then leads if nobody else does.
#include "core/file/append_queue.hpp"

#include <chrono>

#include "core/progress/waiter.hpp"

namespace mpix::core::file {

using namespace std::chrono_literals;

bool AppendQueue::takes(const Buffer& memory, const Modes& modes, const Storage& storage) {
  constexpr std::size_t most_bytes = 2048;
  return memory.bytes() > 0 && memory.bytes() <= most_bytes && modes.view->contiguous() &&
         modes.view->representation() != Representation::external32 && !modes.atomic &&
         !storage.needs_locks();
}

void AppendQueue::append(const Buffer& memory, const View& view, Endpoint& endpoint,
                         SharedCounter& pointer, const Storage& storage) {
  Record own{memory, &view};
  // Release, so that the leader sees the record and its data.
  while (!waiting_.compare_exchange_weak(own.next, &own, std::memory_order_release,
                                         std::memory_order_relaxed)) {
  }
  Waiter waiter(&endpoint, true);
  while (!own.done.load(std::memory_order_acquire)) {
    if (has_leader_.load(std::memory_order_relaxed) ||
        has_leader_.exchange(true, std::memory_order_acquire)) {
      waiter.pause();
      continue;
    }
    if (!own.done.load(std::memory_order_acquire)) lead(pointer, storage);
    has_leader_.store(false, std::memory_order_release);
  }
  if (own.error) throw Error(*own.error);
}

void AppendQueue::lead(SharedCounter& pointer, const Storage& storage) {
  Record* records = nullptr;
  int count = 0;
  const auto collect = [&] {
    if (waiting_.load(std::memory_order_relaxed) == nullptr) return;
    for (Record* next = waiting_.exchange(nullptr, std::memory_order_acquire); next != nullptr;
         ++count) {
      Record* record = std::exchange(next, next->next);
      __builtin_prefetch(record->memory.origin);
      record->next = std::exchange(records, record);
    }
  };
  collect();
  // Ranks that write in a loop come back sooner than another system call would end.
  if (count < writers_) {
    const auto limit = std::chrono::steady_clock::now() + 1us;
    while (count < writers_ && std::chrono::steady_clock::now() < limit) collect();
  }

  std::optional<Error> error;
  try {
    write(records, pointer, storage);
  } catch (...) {
    error = current_error();
  }
  writers_ = count + (waiting_.load(std::memory_order_relaxed) != nullptr ? 1 : 0);
  while (records != nullptr) {
    Record* record = std::exchange(records, records->next);
    if (error) record->error = error;
    record->done.store(true, std::memory_order_release);
  }
}

// Records follow each other in the file unless the ranks' views differ.
void AppendQueue::write(Record* records, SharedCounter& pointer, const Storage& storage) {
  const auto bytes_in = [](const Record* record) {
    return static_cast<std::int64_t>(record->memory.bytes());
  };
  std::int64_t etypes = 0;
  for (const Record* record = records; record != nullptr; record = record->next)
    etypes += bytes_in(record) / record->view->etype_bytes();
  std::int64_t position = pointer.fetch_add(etypes);

  std::int64_t start = 0;
  joined_.clear();
  for (const Record* record = records; record != nullptr; record = record->next) {
    const View& view = *record->view;
    const std::int64_t offset = view.offset_of(view.positions(position, bytes_in(record)).first);
    position += bytes_in(record) / view.etype_bytes();
    if (offset != start + std::ssize(joined_)) {
      storage.write(std::exchange(start, offset), joined_);
      joined_.clear();
    }
    joined_.resize(joined_.size() + bytes_in(record));
    pack(record->memory, 0, std::span(joined_).last(bytes_in(record)));
  }
  storage.write(start, joined_);
}

}  // namespace mpix::core::file
