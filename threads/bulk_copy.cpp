// The three kinds of copy, and their timing.
#include "threads/bulk_copy.hpp"

#include <chrono>

#include "threads/fence.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace mpix::threads {
namespace {

#if defined(__x86_64__)
constexpr unsigned kinds_of_store = 3;
constexpr std::size_t prefetch_distance = 1024;

template <bool streaming>
[[gnu::target("avx2"), gnu::always_inline]] inline void copy_line(std::byte* to,
                                                                  const std::byte* from) {
  const auto* source = reinterpret_cast<const __m256i*>(from);
  auto* target = reinterpret_cast<__m256i*>(to);
  const __m256i low = _mm256_loadu_si256(source);
  const __m256i high = _mm256_loadu_si256(source + 1);
  if constexpr (streaming) {
    _mm256_stream_si256(target, low);
    _mm256_stream_si256(target + 1, high);
  } else {
    _mm256_storeu_si256(target, low);
    _mm256_storeu_si256(target + 1, high);
  }
}

template <bool streaming>
[[gnu::target("avx2")]] void copy_by_lines(std::byte* to, const std::byte* from,
                                           std::size_t bytes) {
  std::size_t at = -reinterpret_cast<std::uintptr_t>(to) % cache_line;
  const std::size_t rest = (bytes - at) % cache_line;
  // The partial lines at both ends go first, so that their fetches overlap with the loop.
  if (at != 0) std::memcpy(to, from, at);
  if (rest != 0) std::memcpy(to + bytes - rest, from + bytes - rest, rest);
  for (; !streaming && at + prefetch_distance + cache_line <= bytes; at += cache_line) {
    prefetch_for_writing(to + at + prefetch_distance);
    __builtin_prefetch(from + at + prefetch_distance);
    copy_line<false>(to + at, from + at);
  }
  for (; at + cache_line <= bytes; at += cache_line) copy_line<streaming>(to + at, from + at);
  // A release store does not order streaming ones.
  if (streaming) _mm_sfence();
}

void copy_string(std::byte* to, const std::byte* from, std::size_t bytes) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

// For aliased addresses: through the first-level cache, in pieces that end with the target's lines.
[[gnu::noinline]] void copy_string_in_two_steps(std::byte* to, const std::byte* from,
                                                std::size_t bytes) {
  constexpr std::size_t most = 16 * 1024;
  std::byte room[most + 4096];
  while (bytes != 0) {
    const auto target = reinterpret_cast<std::uintptr_t>(to);
    const std::size_t piece = std::min(bytes, most - target % cache_line);
    std::byte* const middle =
        room + (target + staging_offset - reinterpret_cast<std::uintptr_t>(room)) % 4096;
    copy_string(middle, from, piece);
    copy_string(to, middle, piece);
    to += piece;
    from += piece;
    bytes -= piece;
  }
}
#else
constexpr unsigned kinds_of_store = 1;
#endif

// Streaming stores come last. The reader of a short copy would wait for memory with nothing else
// to do, which the trial does not show.
unsigned choices_for(std::size_t bytes) {
  return bytes < least_long_bytes ? std::min(kinds_of_store, 2U) : kinds_of_store;
}

constinit thread_local Copier own_copier;

template <class Work>
float nanoseconds_of(Work work) {
  full_fence();
  const auto start = std::chrono::steady_clock::now();
  work();
  full_fence();
  return std::chrono::duration<float, std::nano>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

void copy_with([[maybe_unused]] Stores stores, std::byte* to, const std::byte* from,
               std::size_t bytes) {
#if defined(__x86_64__)
  if (bytes >= cache_line && __builtin_cpu_supports("avx2")) {
    if (stores == Stores::streaming) return copy_by_lines<true>(to, from, bytes);
    if (stores == Stores::vector) return copy_by_lines<false>(to, from, bytes);
    // A partial last line must be fetched, which can overlap with the rest.
    if (reinterpret_cast<std::uintptr_t>(to + bytes) % cache_line != 0)
      prefetch_for_writing(to + bytes - 1);
    return (is_aliased(to, from) ? copy_string_in_two_steps : copy_string)(to, from, bytes);
  }
#endif
  if (bytes != 0) std::memcpy(to, from, bytes);
}

// The reader has a cost too. Through the caches it is about that of the writer, since the lines
// travel the same way back. From memory it is not, so a sample is read back to find it.
float timed_copy_with(Stores stores, std::byte* to, const std::byte* from, std::size_t bytes) {
  const float writing = nanoseconds_of([&] { copy_with(stores, to, from, bytes); });
  if (stores != Stores::streaming || bytes == 0) return writing;
  const std::size_t sample = std::min<std::size_t>(bytes, 8192);
  const float reading = nanoseconds_of([&] {
    const volatile std::byte* const start = to;
    for (std::size_t at = 0; at < sample; at += cache_line)
      [[maybe_unused]] const std::byte seen = start[at];
  });
  return (writing + reading * static_cast<float>(bytes) / static_cast<float>(sample)) / 2;
}

bool Copier::waive_copy(std::size_t bytes) {
  Tuner& tuner = tuners_.of(bytes);
  if (kinds_of_store == 1) return true;
  if (static_cast<Stores>(tuner.best()) == Stores::streaming || !tuner.is_plain(choices_for(bytes)))
    return false;
  tuner.next(choices_for(bytes));
  return true;
}

void Copier::copy_large(std::byte* to, const std::byte* from, std::size_t bytes) {
  Tuner& tuner = tuners_.of(bytes);
  const Tuner::Turn turn = kinds_of_store > 1 ? tuner.next(choices_for(bytes)) : Tuner::Turn{};
  const auto stores = static_cast<Stores>(turn.choice);
  if (!turn.timed()) return copy_with(stores, to, from, bytes);
  tuner.record(turn, timed_copy_with(stores, to, from, bytes) / static_cast<float>(bytes));
}

void bulk_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  own_copier.copy(to, from, bytes);
}

}  // namespace mpix::threads
