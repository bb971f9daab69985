// Copies between a layout and one run of bytes, by plain loops and without a cursor.
#pragma once

#include "core/datatype/layout.hpp"

namespace mpix::core {

// The loops recurse, so deeper layouts are left to cursors.
inline constexpr std::uint32_t most_packed_depth = 16;

// `offset` counts packed bytes, and the range ends within the layout.
void pack_layout(const Piece& layout, const void* origin, std::size_t offset,
                 std::span<std::byte> into);
void unpack_layout(std::span<const std::byte> from, const Piece& layout, void* origin,
                   std::size_t offset);

}  // namespace mpix::core
