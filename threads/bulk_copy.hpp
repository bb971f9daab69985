// The copy engine, for bytes that pass from one core to another.
//
// Which stores are fastest depends on the processor, and on whether the two cores share a cache.
// So the engine times them as it goes.
//
// Let the core that wrote the data copy it. The source then stays in the cache where it will be
// written again, and the target can be written without being fetched. Between cores that share no
// cache, that is up to 2.5 times as fast as a copy by the reader, which uses plain_copy().
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "threads/tuner.hpp"

namespace mpix::threads {

// Below this, the C library's copy is as good as any.
inline constexpr std::size_t least_bulk_bytes = 2048;
// Below this, what a copy costs to start counts as much as its speed.
inline constexpr std::size_t least_long_bytes = 8192;

// AMD's `rep movsb` goes byte by byte if the target lies just past the source, within their pages.
inline bool is_aliased(const std::byte* to, const std::byte* from) {
  const auto distance =
      reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
  return distance % 4096 - 1 < 63;
}
// So a buffer of ours starts this far into a page. Users' large buffers start near its beginning.
inline constexpr std::size_t staging_offset = 2048;

enum class Stores : std::uint8_t {
  string,     // `rep movsb`, which on some processors writes whole lines without fetching them
  vector,     // a loop, which fetches each line ahead of time
  streaming,  // by way of memory, past all caches
};

// As memcpy, which it is on processors that offer no choice. A later release store publishes the
// bytes, whatever the stores.
void copy_with(Stores stores, std::byte* to, const std::byte* from, std::size_t bytes);

// The same, and returns the cost in nanoseconds by which to compare the kinds of store.
float timed_copy_with(Stores stores, std::byte* to, const std::byte* from, std::size_t bytes);

// Learns the best stores for one route, such as that into one peer's ring. Not thread-safe.
class Copier {
 public:
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    if (bytes >= least_bulk_bytes) return copy_large(to, from, bytes);
    if (bytes != 0) std::memcpy(to, from, bytes);
  }

  // If the next copy of that size would be an untimed one through the caches, leaves it to the
  // caller and returns true.
  bool waive_copy(std::size_t bytes);

 private:
  void copy_large(std::byte* to, const std::byte* from, std::size_t bytes);

  Tuners tuners_;
};

// As memcpy, through the calling thread's own Copier. Pass a whole run at once: a trial spans three
// calls, and is fair only if the same buffers come again within it.
void bulk_copy(std::byte* to, const std::byte* from, std::size_t bytes);

// As memcpy, for bytes that the calling core will read. The C library's `rep movsb` is slow to
// start, and does not avoid the addresses between which it is several times slower than a loop.
inline void plain_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes >= least_bulk_bytes) [[unlikely]]
    return copy_with(
        bytes < least_long_bytes || is_aliased(to, from) ? Stores::vector : Stores::string, to,
        from, bytes);
  std::memcpy(to, from, bytes);
}

}  // namespace mpix::threads
