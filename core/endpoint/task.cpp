// The thread's cache of coroutine frames, and a strand's slow side.
#include "core/endpoint/task.hpp"

#include <pthread.h>

#include <array>
#include <new>

namespace mpix::core {
namespace {

constexpr std::size_t granule = 128;

struct Spare {
  Spare* next;
  int depth;
};

struct Cache {
  std::array<Spare*, 16> by_size{};
  bool emptied_at_exit = false;
};

constexpr int most_spares = 8;
constinit thread_local Cache cache;

void empty_cache_at_exit() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void*) {
      for (Spare* spare : std::exchange(cache, {}).by_size) {
        while (spare != nullptr) ::operator delete(std::exchange(spare, spare->next));
      }
    });
    return made;
  }();
  pthread_setspecific(key, &cache);
  cache.emptied_at_exit = true;
}

}  // namespace

Strand::Progress Strand::resume_through_executor() {
  Progress progress = Progress::none;
  try {
    executor_->run([&] { progress = resume(); });
  } catch (const std::bad_alloc&) {
    // It is the executor's, since a task keeps its own. The step is tried again later.
  }
  return progress;
}

void* Recycled::operator new(std::size_t bytes) {
  const std::size_t size = bytes / granule;
  if (size >= cache.by_size.size() || cache.by_size[size] == nullptr) [[unlikely]] {
    return ::operator new((size + 1) * granule);
  }
  return std::exchange(cache.by_size[size], cache.by_size[size]->next);
}

void Recycled::operator delete(void* frame, std::size_t bytes) {
  const std::size_t size = bytes / granule;
  if (size >= cache.by_size.size()) return ::operator delete(frame);
  Spare*& first = cache.by_size[size];
  const int depth = first != nullptr ? first->depth + 1 : 1;
  if (depth > most_spares) return ::operator delete(frame);
  if (!cache.emptied_at_exit) [[unlikely]]
    empty_cache_at_exit();
  first = new (frame) Spare{first, depth};
}

}  // namespace mpix::core
