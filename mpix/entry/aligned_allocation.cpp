// The library's own allocation of objects that are aligned to cache lines. The version script keeps
// these definitions from the program.
//
// Before glibc 2.38, memalign never reuses a block that it gave out if the pieces that it split
// off have been taken meanwhile. A program that made and freed such objects would grow for ever.
#include <cstddef>
#include <cstdint>
#include <new>

namespace {

// The address of the whole block lies just before the object.
void*& block_of(void* object) { return static_cast<void**>(object)[-1]; }

}  // namespace

void* operator new(std::size_t bytes, std::align_val_t requested) {
  const auto alignment = static_cast<std::size_t>(requested);
  std::size_t total = 0;
  if (__builtin_add_overflow(bytes, alignment, &total)) throw std::bad_alloc();
  auto* block = static_cast<std::byte*>(operator new(total));
  void* object = block + alignment - reinterpret_cast<std::uintptr_t>(block) % alignment;
  block_of(object) = block;
  return object;
}

void operator delete(void* object, std::align_val_t /*alignment*/) noexcept {
  if (object != nullptr) operator delete(block_of(object));
}

void* operator new[](std::size_t bytes, std::align_val_t alignment) {
  return operator new(bytes, alignment);
}
void operator delete[](void* object, std::align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
void operator delete(void* object, std::size_t /*bytes*/, std::align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
void operator delete[](void* object, std::size_t /*bytes*/, std::align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
