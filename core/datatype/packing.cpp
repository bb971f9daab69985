// Walks a layout's tree. Only the elements at the two ends of a range need any arithmetic.
#include "core/datatype/packing.hpp"

#include <algorithm>

#include "core/datatype/moves.hpp"

namespace mpix::core {
namespace {

using Address = std::uintptr_t;

// Each function takes the address of the next packed byte, and returns the one after its work.
template <bool packing>
struct Walk {
  [[gnu::always_inline]] static Address run(Address packed, Address place, std::size_t bytes) {
    packing ? moves::move_block(place, packed, bytes) : moves::move_block(packed, place, bytes);
    return packed + bytes;
  }

  [[gnu::always_inline]] static Address whole(Address packed, const Piece& piece, Address origin) {
    if (piece.is_run()) return run(packed, origin + piece.offset, piece.unit);
    return elements(packed, piece, origin, 0, piece.count);
  }

  static Address elements(Address packed, const Piece& piece, Address origin, std::size_t first,
                          std::size_t count) {
    if (piece.children == nullptr) {
      const Blocks spread = piece.places != nullptr
                                ? Blocks{origin + piece.offset, 0, piece.places + first}
                                : Blocks{origin + piece.place(first), piece.stride, nullptr};
      const Blocks dense{packed, static_cast<std::ptrdiff_t>(piece.unit), nullptr};
      moves::move_blocks(packing ? spread : dense, packing ? dense : spread, piece.unit, count);
      return packed + count * piece.unit;
    }
    const std::span children(piece.children, piece.child_count);
    for (std::size_t index = first; index < first + count; ++index) {
      const Address element = origin + piece.place(index);
      for (const Piece& child : children) packed = whole(packed, child, element);
    }
    return packed;
  }

  // Some of one element.
  static Address part(Address packed, const Piece& piece, Address element, std::size_t offset,
                      std::size_t bytes) {
    if (piece.children == nullptr) return run(packed, element + offset, bytes);
    const auto child_at = [&](std::size_t at) {
      return std::partition_point(piece.children, piece.children + piece.child_count,
                                  [&](const Piece& child) { return child.start <= at; }) -
             1;
    };
    const Piece* child = child_at(offset);
    const Piece* const last = child_at(offset + bytes - 1);
    if (child == last) return range(packed, *child, element, offset - child->start, bytes);
    packed = range(packed, *child, element, offset - child->start, child[1].start - offset);
    while (++child != last) packed = whole(packed, *child, element);
    return range(packed, *last, element, 0, offset + bytes - last->start);
  }

  static Address range(Address packed, const Piece& piece, Address origin, std::size_t offset,
                       std::size_t bytes) {
    if (bytes == piece.size()) return whole(packed, piece, origin);
    std::size_t index = offset / piece.unit;
    if (const std::size_t inside = offset % piece.unit; inside != 0) {
      const std::size_t head = std::min(bytes, piece.unit - inside);
      packed = part(packed, piece, origin + piece.place(index++), inside, head);
      bytes -= head;
    }
    const std::size_t count = bytes / piece.unit;
    if (count != 0) packed = elements(packed, piece, origin, index, count);
    const std::size_t tail = bytes % piece.unit;
    return tail != 0 ? part(packed, piece, origin + piece.place(index + count), 0, tail) : packed;
  }
};

Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace

void pack_layout(const Piece& layout, const void* origin, std::size_t offset,
                 std::span<std::byte> into) {
  if (into.empty()) return;
  Walk<true>::range(address_of(into.data()), layout, address_of(origin), offset, into.size());
}

void unpack_layout(std::span<const std::byte> from, const Piece& layout, void* origin,
                   std::size_t offset) {
  if (from.empty()) return;
  Walk<false>::range(address_of(from.data()), layout, address_of(origin), offset, from.size());
}

}  // namespace mpix::core
