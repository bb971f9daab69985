// Turns the stretches of a layout into segments.
#include "core/window/operation.hpp"

#include <algorithm>

namespace mpix::core::rma {

Segmenter::Segmenter(const OneSidedOperation& operation)
    : operation_(operation),
      layout_(layout_of(operation.target)),
      cursor_(layout_, reinterpret_cast<const void*>(operation.offset), 0) {}

Segmenter::Batch Segmenter::next(std::size_t room) {
  const std::size_t first = position_;
  std::size_t count = 0;
  while (!done() && count < segments_.size() && room >= sizeof(Segment) + operation_.unit) {
    room -= sizeof(Segment);
    const std::size_t left = operation_.bytes - position_;
    const Segment& segment = segments_[count++] =
        take(left <= room ? left : room - room % operation_.unit);
    position_ += std::size_t{segment.length} * segment.count;
    room -= std::size_t{segment.length} * segment.count;
  }
  return {std::span(segments_).first(count), first, position_ - first};
}

Segment Segmenter::take(std::size_t most) {
  cursor_.refill();
  Segment segment{cursor_.address(), 0, 0, 1};
  if (operation_.update.gap() != 0) {
    // An element with a gap is two runs, each perhaps merged with a neighbour's.
    segment.length = operation_.unit;
    for (std::size_t left = operation_.unit; left > 0;) {
      cursor_.refill();
      const std::size_t step = std::min(left, cursor_.rest());
      cursor_.pass_bytes(step);
      left -= step;
    }
  } else if (cursor_.at_several_blocks() && cursor_.blocks().places == nullptr &&
             cursor_.block_size() <= most) {
    segment.stride = cursor_.blocks().stride;
    segment.length = cursor_.block_size();
    segment.count = std::min(cursor_.block_count(), most / segment.length);
    cursor_.pass_blocks(segment.count);
  } else {
    segment.length = std::min(cursor_.rest(), most);
    cursor_.pass_bytes(segment.length);
  }
  return segment;
}

}  // namespace mpix::core::rma
