// The memory that one rank exposes in a window, as this process sees it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <shared_mutex>

#include "core/window/control.hpp"

namespace mpix::core::rma {

// Offsets count from the window's base. In a dynamic window they are addresses.
struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  bool lies_within(std::uint64_t size) const { return offset <= size && bytes <= size - offset; }
};

// What is attached to a dynamic window. Any thread may call it.
class AttachedMemory {
 public:
  // False if it overlaps memory that is attached.
  bool attach(ByteRange range);
  // False if no attached memory starts there.
  bool detach(std::uint64_t address);
  bool covers(ByteRange range) const;

 private:
  mutable std::shared_mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> ends_;  // by start
  std::multiset<std::uint64_t> empty_;           // attachments of no bytes, which overlap nothing
};

struct Exposure {
  bool covers(ByteRange range) const {
    return attached ? attached->covers(range) : range.lies_within(size);
  }
  std::byte* at(std::uint64_t offset) const { return reinterpret_cast<std::byte*>(base + offset); }

  std::uintptr_t base = 0;
  std::uint64_t size = 0;
  std::int64_t unit = 1;
  Control* control = nullptr;
  int member = 0;  // its place among the ranks that share its mapping
  int rank = 0;
  std::unique_ptr<AttachedMemory> attached;  // only in a dynamic window
};

}  // namespace mpix::core::rma
