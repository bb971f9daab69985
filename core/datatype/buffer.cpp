// Copies between two layouts in one pass.
#include "core/datatype/buffer.hpp"

#include <algorithm>
#include <cstdint>

#include "core/datatype/moves.hpp"
#include "core/datatype/packing.hpp"
#include "core/error.hpp"

namespace mpix::core {
namespace {

using moves::move_block;
using moves::move_blocks;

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
  if (into_layout.is_run() && from_layout.depth <= most_packed_depth) {
    return pack_layout(from_layout, from.origin, from_offset,
                       {into.origin + into_layout.offset + into_offset, bytes});
  }
  if (from_layout.is_run() && into_layout.depth <= most_packed_depth) {
    return unpack_layout({from.origin + from_layout.offset + from_offset, bytes}, into_layout,
                         into.origin, into_offset);
  }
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
