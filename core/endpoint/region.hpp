// The memory of one message, in the form that the data path wants.
#pragma once

#include <cstring>

#include "core/datatype/buffer.hpp"

namespace mpix::core {

// A call of memcpy would cost as much as the rest of a small message.
inline constexpr std::size_t few_bytes = 32;
[[gnu::always_inline]] inline void copy_few_bytes(std::byte* to, const std::byte* from,
                                                  std::size_t bytes) {
  const auto both_ends = [&](std::size_t width) __attribute__((always_inline)) {
    std::memcpy(to, from, width);
    std::memcpy(to + bytes - width, from + bytes - width, width);
  };
  if (bytes - 8 <= 8) [[likely]] {
    both_ends(8);
  } else if (bytes > 16) {
    both_ends(16);
  } else if (bytes >= 4) {
    both_ends(4);
  } else if (bytes != 0) {
    both_ends(1);
    to[bytes / 2] = from[bytes / 2];
  }
}

[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from,
                                              std::size_t bytes) {
  if (bytes <= few_bytes) return copy_few_bytes(to, from, bytes);
  threads::plain_copy(to, from, bytes);
}

// A contiguous buffer becomes plain bytes, and no longer depends on its datatype.
struct Region {
  Region() = default;
  Region(std::byte* data, std::size_t bytes) : data(data), bytes(bytes) {}
  Region(const Buffer& buffer) : data(buffer.origin), bytes(buffer.bytes()) {
    if (buffer.contiguous() || bytes == 0) [[likely]] {
      data += buffer.type->true_lower_bound();
    } else {
      layout = buffer.type;
    }
  }

  Buffer buffer() const {
    return layout != nullptr ? Buffer{data, bytes / layout->size(), layout} : bytes_at(data, bytes);
  }

  [[gnu::always_inline]] void read(std::size_t offset, std::span<std::byte> into) const {
    if (layout != nullptr) [[unlikely]]
      return pack(buffer(), offset, into);
    copy_bytes(into.data(), data + offset, into.size());
  }

  [[gnu::always_inline]] void write(std::size_t offset, std::span<const std::byte> from) const {
    if (layout != nullptr) [[unlikely]]
      return unpack(from, buffer(), offset);
    copy_bytes(data + offset, from.data(), from.size());
  }

  std::byte* data = nullptr;
  std::size_t bytes = 0;
  const Datatype* layout = nullptr;
};

}  // namespace mpix::core
