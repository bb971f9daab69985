// Keeps the attached ranges in order.
#include "core/window/exposure.hpp"

#include <mutex>

namespace mpix::core::rma {

bool AttachedMemory::attach(ByteRange range) {
  const std::unique_lock lock(mutex_);
  if (range.bytes == 0) {
    empty_.insert(range.offset);
    return true;
  }
  const auto next = ends_.lower_bound(range.offset + range.bytes);
  if (next != ends_.begin() && std::prev(next)->second > range.offset) return false;
  ends_.emplace_hint(next, range.offset, range.offset + range.bytes);
  return true;
}

bool AttachedMemory::detach(std::uint64_t address) {
  const std::unique_lock lock(mutex_);
  return empty_.extract(address) || ends_.erase(address) != 0;
}

// An access may run on from one attached range into the next.
bool AttachedMemory::covers(ByteRange range) const {
  if (!range.lies_within(UINT64_MAX)) return false;
  const std::shared_lock lock(mutex_);
  auto next = ends_.upper_bound(range.offset);
  if (next == ends_.begin()) return false;
  std::uint64_t end = std::prev(next)->second;
  for (; end < range.offset + range.bytes; end = next++->second) {
    if (next == ends_.end() || next->first != end) return false;
  }
  return true;
}

}  // namespace mpix::core::rma
