// The asymmetric fence: a rare thread pays with a system call, so that frequent ones need only
// keep the compiler from reordering.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mpix::threads {

inline constexpr std::size_t cache_line = 64;

// Whose threads a fence must reach.
enum class Reach : std::uint32_t { process, node };

// Non-zero while this process's threads must fence for themselves: until use_membarrier()
// succeeds. Written only before the first endpoint exists.
inline std::uint32_t own_fence_needed = 1;

// Does nothing under ThreadSanitizer, which cannot see the call, or if the kernel refuses.
void use_membarrier();

void full_fence();

// As if every thread in reach that skips its own fences had run one.
void fence_for_all(Reach reach);

// Starts to take the line from the core that has it, so that a later store need not wait.
inline void prefetch_for_writing(const void* line) {
#if defined(__x86_64__)
  // The built-in needs a -march flag for this, although processors without it ignore it.
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}

// ThreadSanitizer cannot follow an order that leads through another process. With these it takes
// whatever comes from one to follow all that went to any before. Otherwise they are nothing.
#ifdef __SANITIZE_THREAD__
inline constexpr bool sanitized = true;
void release_to_other_process();
void acquire_from_other_process();
#else
inline constexpr bool sanitized = false;
inline void release_to_other_process() {}
inline void acquire_from_other_process() {}
#endif

// Whether the processor reorders nothing but a store and a later load.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
inline constexpr bool stores_keep_order = true;
#else
inline constexpr bool stores_keep_order = false;
#endif

// full_fence() without the call.
inline void inline_fence() {
#ifdef __SANITIZE_THREAD__
  full_fence();
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

// For the body of a spin loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace mpix::threads
