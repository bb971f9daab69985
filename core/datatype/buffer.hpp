// A user's buffer, seen as the run of bytes that packing it would give.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "core/datatype/datatype.hpp"
#include "threads/bulk_copy.hpp"

namespace mpix::core {

// A view: it owns neither the memory nor the type.
struct Buffer {
  std::byte* origin = nullptr;  // the address that the user gave, perhaps MPI_BOTTOM
  std::size_t count = 0;
  const Datatype* type = nullptr;

  std::size_t bytes() const { return count * type->size(); }
  bool contiguous() const { return type->dense() || count == 0 || (count == 1 && type->gapless()); }
  // The first byte of a contiguous buffer.
  std::byte* data() const { return origin + type->true_lower_bound(); }
  // `items` items, from the one that lies `first` extents after the origin.
  Buffer slice(std::ptrdiff_t first, std::size_t items) const {
    return {origin + first * type->extent(), items, type};
  }
};

inline Buffer bytes_at(const void* address, std::size_t bytes) {
  return {static_cast<std::byte*>(const_cast<void*>(address)), bytes, &byte_datatype()};
}

// Where the bytes lie, counted from the origin. It may point into the type.
Piece layout_of(const Buffer& buffer);

// The out-of-line parts of what follows.
void check_unusual_buffer(const void* address, MPI_Count count, const Datatype& type);
void copy_scattered(const Buffer& from, std::size_t from_offset, const Buffer& into,
                    std::size_t into_offset, std::size_t bytes);

// Checks a user's arguments: throws MPI_ERR_COUNT, MPI_ERR_TYPE or MPI_ERR_BUFFER.
inline Buffer checked_buffer(const void* address, MPI_Count count, MPI_Datatype type) {
  // Like MPICH, let an empty message go without a type.
  const Datatype& found =
      type == MPI_DATATYPE_NULL && count == 0 ? byte_datatype() : find_datatype(type);
  // Two factors below 2^31 cannot overflow.
  if (((static_cast<std::size_t>(count) | found.size()) >> 31) != 0 || address == nullptr)
      [[unlikely]]
    check_unusual_buffer(address, count, found);
  return {bytes_at(address, 0).origin, static_cast<std::size_t>(count), &found};
}

// Offsets count packed bytes and may fall inside an item. Finding one does not walk all that
// precedes it. None of these takes a lock or calls the base.
inline void pack(const Buffer& from, std::size_t offset, std::span<std::byte> into) {
  if (into.empty()) return;
  if (!from.contiguous()) [[unlikely]]
    return copy_scattered(from, offset, bytes_at(into.data(), into.size()), 0, into.size());
  threads::plain_copy(into.data(), from.data() + offset, into.size());
}

inline void unpack(std::span<const std::byte> from, const Buffer& into, std::size_t offset) {
  if (from.empty()) return;
  if (!into.contiguous()) [[unlikely]]
    return copy_scattered(bytes_at(from.data(), from.size()), 0, into, offset, from.size());
  threads::plain_copy(into.data() + offset, from.data(), from.size());
}

// Copies once, whatever the two layouts.
inline void copy(const Buffer& from, const Buffer& into, std::size_t offset, std::size_t bytes) {
  if (bytes == 0) return;
  if (!from.contiguous() || !into.contiguous()) [[unlikely]]
    return copy_scattered(from, offset, into, offset, bytes);
  threads::plain_copy(into.data() + offset, from.data() + offset, bytes);
}

}  // namespace mpix::core
