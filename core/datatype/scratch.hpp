// Temporary room for bytes, or for items in their own layout.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <utility>

#include "core/datatype/buffer.hpp"

namespace mpix::core {

// Each request ends the life of what the last one gave. Small ones allocate nothing.
class Scratch {
 public:
  // Leaves the room uninitialised, which `= default` would not do in every context.
  Scratch() {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  Buffer bytes(std::size_t count) {
    if (count <= sizeof small_) return bytes_at(small_, count);
    if (count > capacity_) {
      large_.reset(new std::byte[count]);
      capacity_ = count;
    }
    return bytes_at(large_.get(), count);
  }

  // With the count and type of `model`. A user's function may treat the items as an array of
  // structs, so they have their whole extents, and an origin that is aligned for such a struct.
  Buffer like(const Buffer& model) {
    if (model.count == 0) return {small_, 0, model.type};
    const Datatype& type = *model.type;
    const auto [item_start, item_end] = footprint(type);
    const std::ptrdiff_t reach = static_cast<std::ptrdiff_t>(model.count - 1) * type.extent();
    const std::ptrdiff_t lowest = item_start + std::min<std::ptrdiff_t>(reach, 0);
    const std::size_t size = std::abs(reach) + item_end - item_start;
    const auto start = reinterpret_cast<std::uintptr_t>(bytes(size + alignment - 1).origin);
    const std::uintptr_t origin = (start - lowest + alignment - 1) & ~(alignment - 1);
    return {reinterpret_cast<std::byte*>(origin), model.count, &type};
  }

 private:
  static constexpr std::size_t alignment = 64;

  // The offsets of the first byte of an item, and of the one past its last.
  static std::pair<std::ptrdiff_t, std::ptrdiff_t> footprint(const Datatype& type) {
    const std::ptrdiff_t length = std::abs(type.extent());
    const std::ptrdiff_t start = type.lower_bound() + std::min<std::ptrdiff_t>(type.extent(), 0);
    const std::ptrdiff_t data_start = type.true_lower_bound();
    const std::ptrdiff_t data_end = data_start + type.true_extent();
    // Bounds that miss the data only set the stride. With absolute addresses they are far away.
    if (data_end <= start || data_start >= start + length)
      return {data_start, std::max(data_end, data_start + length)};
    return {std::min(start, data_start), std::max(start + length, data_end)};
  }

  alignas(std::max_align_t) std::byte small_[256 + alignment];
  std::unique_ptr<std::byte[]> large_;
  std::size_t capacity_ = 0;
};

}  // namespace mpix::core
