// The innermost loops of copies with derived datatypes.
#pragma once

#include <cstring>

#include "core/datatype/cursor.hpp"
#include "threads/bulk_copy.hpp"

namespace mpix::core::moves {

[[gnu::always_inline]] inline void move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes) {
  std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), bytes);
}

// Moves from `width` to twice that many bytes, by two moves that may overlap.
template <std::size_t width>
[[gnu::always_inline]] inline void move_ends(std::uintptr_t from, std::uintptr_t to,
                                             std::size_t bytes) {
  move(from, to, width);
  move(from + bytes - width, to + bytes - width, width);
}

// A call of memcpy would cost more than a short block does.
[[gnu::always_inline]] inline void move_block(std::uintptr_t from, std::uintptr_t to,
                                              std::size_t bytes) {
  if (bytes > 64) {
    return threads::plain_copy(reinterpret_cast<std::byte*>(to),
                               reinterpret_cast<const std::byte*>(from), bytes);
  }
  if (bytes > 32) return move_ends<32>(from, to, bytes);
  if (bytes > 16) return move_ends<16>(from, to, bytes);
  if (bytes >= 8) return move_ends<8>(from, to, bytes);
  if (bytes >= 4) return move_ends<4>(from, to, bytes);
  if (bytes >= 2) return move_ends<2>(from, to, bytes);
  move(from, to, 1);
}

// A `fixed` size of 0 stands for any.
template <std::size_t fixed>
void move_blocks_of(Blocks from, Blocks to, std::size_t size, std::size_t count) {
  const auto move_one = [size](std::uintptr_t source, std::uintptr_t target) {
    fixed != 0 ? move(source, target, fixed) : move_block(source, target, size);
  };
  if (from.places || to.places) {
    for (std::size_t index = 0; index < count; ++index) {
      move_one(from.base + (from.places ? from.places[index] : index * from.stride),
               to.base + (to.places ? to.places[index] : index * to.stride));
    }
    return;
  }
#pragma GCC unroll 4
  for (; count != 0; --count, from.base += from.stride, to.base += to.stride)
    move_one(from.base, to.base);
}

inline void move_blocks(const Blocks& from, const Blocks& to, std::size_t size, std::size_t count) {
  switch (size) {
    case 1: return move_blocks_of<1>(from, to, size, count);
    case 4: return move_blocks_of<4>(from, to, size, count);
    case 8: return move_blocks_of<8>(from, to, size, count);
    case 16: return move_blocks_of<16>(from, to, size, count);
    default: return move_blocks_of<0>(from, to, size, count);
  }
}

}  // namespace mpix::core::moves
