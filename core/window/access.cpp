// Checks an access, and carries it out.
#include "core/window/access.hpp"

#include <cstring>
#include <mutex>

namespace mpix::core::rma {
namespace {

std::optional<Update> update_for(Verb verb, Action action, Number number) {
  if (verb == Verb::put || verb == Verb::get)
    return Update(verb == Verb::put ? Action::replace : Action::no_op);
  return Update::of(verb == Verb::check ? Action::no_op : action, {number});
}

// From the lowest of the segment's blocks to the end of the highest.
std::optional<ByteRange> hull_of(const Segment& segment, std::uint64_t block) {
  std::int64_t reach = 0;
  if (__builtin_mul_overflow(segment.stride, segment.count - 1, &reach)) return {};
  const auto distance = static_cast<std::uint64_t>(reach);
  return reach >= 0 ? ByteRange{segment.offset, distance + block}
                    : ByteRange{segment.offset + distance, block - distance};
}

}  // namespace

Segment Access::segment(std::size_t index) const {
  Segment segment;
  std::memcpy(&segment, &segments_[index * sizeof segment], sizeof segment);
  return segment;
}

std::optional<Access> Access::decode(Verb verb, Action action, Number number, std::size_t segments,
                                     std::span<const std::byte> payload) {
  const auto update = update_for(verb, action, number);
  if (!update || segments > payload.size() / sizeof(Segment)) return {};
  Access access(verb, *update, payload.last(segments * sizeof(Segment)), payload.data());
  const bool compares = update->action() == Action::compare_and_swap;
  std::uint64_t bytes = 0;
  for (std::size_t index = 0; index < segments; ++index) {
    const Segment segment = access.segment(index);
    if (segment.length == 0 || segment.count == 0 || segment.length % update->unit() != 0 ||
        (update->gap() != 0 && segment.length != update->unit())) {
      return {};
    }
    bytes += std::min<std::uint64_t>(std::uint64_t{segment.length} * segment.count, UINT32_MAX);
  }
  if (update->operand_bytes(bytes) + access.segments_.size() != payload.size() ||
      (compares && bytes != update->unit()) || (fetches(verb) && bytes > most_fetched_on_node) ||
      (verb == Verb::accumulate && update->action() > Action::replace)) {
    return {};
  }
  if (fetches(verb)) access.fetched_bytes_ = bytes;
  return access;
}

std::optional<ByteRange> Access::find_outside(const Exposure& target) const {
  for (std::size_t index = 0; index < segment_count(); ++index) {
    const Segment segment = this->segment(index);
    ByteRange block{segment.offset, segment.length + update_.gap()};
    if (const auto hull = hull_of(segment, block.bytes); hull && target.covers(*hull)) continue;
    // In a dynamic window the gaps between blocks need not be attached.
    for (std::uint32_t left = segment.count; left > 0; --left, block.offset += segment.stride) {
      if (!target.covers(block)) return block;
    }
  }
  return {};
}

void Access::apply(const Exposure& target, std::byte* result) const {
  if (verb_ == Verb::check) return;
  std::unique_lock lock(target.control->accumulating, std::defer_lock);
  if (is_atomic(verb_)) lock.lock();
  const std::byte* operand = operand_;
  for (std::size_t index = 0; index < segment_count(); ++index) {
    Segment segment = this->segment(index);
    const std::size_t elements = segment.length / update_.unit();
    for (; segment.count > 0; --segment.count, segment.offset += segment.stride) {
      update_.apply(target.at(segment.offset), operand, result, elements);
      operand += update_.operand_bytes(segment.length);
      if (result != nullptr) result += segment.length;
    }
  }
}

}  // namespace mpix::core::rma
