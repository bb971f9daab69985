// Copies between two layouts in one pass. Packing is the case where one of them is a single run.
#include "core/datatype/buffer.hpp"

#include <algorithm>
#include <cstdint>

#include "core/datatype/cursor.hpp"
#include "core/error.hpp"

namespace mpix::core {
namespace {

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
  if (bytes > 64) return move(from, to, bytes);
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

void move_blocks(const Blocks& from, const Blocks& to, std::size_t size, std::size_t count) {
  switch (size) {
    case 1: return move_blocks_of<1>(from, to, size, count);
    case 4: return move_blocks_of<4>(from, to, size, count);
    case 8: return move_blocks_of<8>(from, to, size, count);
    case 16: return move_blocks_of<16>(from, to, size, count);
    default: return move_blocks_of<0>(from, to, size, count);
  }
}

// How many of the cursor's blocks fit into `room` bytes. Mostly all do, which spares a division.
std::size_t blocks_within(const Cursor& cursor, std::size_t room) {
  const std::size_t all = cursor.block_count();
  return all * cursor.block_size() <= room ? all : room / cursor.block_size();
}

// The rest of the cursor's block, cut into blocks of `size`.
Blocks cut(const Cursor& cursor, std::size_t size) {
  return {cursor.address(), static_cast<std::ptrdiff_t>(size), nullptr};
}

// Moves as much as one loop can, at most `limit`, and returns how much that was.
[[gnu::always_inline]] inline std::size_t step(Cursor& from, Cursor& to, std::size_t limit) {
  const std::size_t size = std::min({from.rest(), to.rest(), limit});
  const bool gather = from.at_several_blocks() && from.block_size() == size;
  const bool scatter = to.at_several_blocks() && to.block_size() == size;
  if (!gather && !scatter) {
    move_block(from.address(), to.address(), size);
    from.pass_bytes(size);
    to.pass_bytes(size);
    return size;
  }
  const std::size_t other_room = gather && scatter ? to.block_count() * size
                                 : gather          ? to.rest()
                                                   : from.rest();
  const std::size_t count = blocks_within(gather ? from : to, std::min(other_room, limit));
  move_blocks(gather ? from.blocks() : cut(from, size), scatter ? to.blocks() : cut(to, size), size,
              count);
  gather ? from.pass_blocks(count) : from.pass_bytes(count * size);
  scatter ? to.pass_blocks(count) : to.pass_bytes(count * size);
  return count * size;
}

}  // namespace

Piece layout_of(const Buffer& buffer) {
  if (buffer.contiguous()) return Piece::run(buffer.bytes(), buffer.type->true_lower_bound());
  return repeat_in_place(*buffer.type->layout(), buffer.count, buffer.type->extent());
}

void copy_scattered(const Buffer& from, std::size_t from_offset, const Buffer& into,
                    std::size_t into_offset, std::size_t bytes) {
  const Piece from_layout = layout_of(from);
  const Piece into_layout = layout_of(into);
  Cursor source(from_layout, from.origin, from_offset);
  Cursor target(into_layout, into.origin, into_offset);
  while (bytes != 0) {
    source.refill();
    target.refill();
    bytes -= step(source, target, bytes);
  }
}

void check_unusual_buffer(const void* address, MPI_Count count, const Datatype& type) {
  if (count < 0) fail(MPI_ERR_COUNT, "the count is negative ({})", count);
  std::ptrdiff_t bytes = 0;
  if (__builtin_mul_overflow(count, type.size(), &bytes))
    fail(MPI_ERR_COUNT, "{} items of {} bytes are more than memory can hold", count, type.size());
  // With any other lower bound the pointer is MPI_BOTTOM, and the type holds addresses.
  if (address == nullptr && bytes != 0 && type.true_lower_bound() == 0)
    fail(MPI_ERR_BUFFER, "the buffer is a null pointer, but the count is {}", count);
}

}  // namespace mpix::core
