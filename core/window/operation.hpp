// A one-sided operation as the user has asked for it, and its division into accesses.
#pragma once

#include "core/datatype/buffer.hpp"
#include "core/datatype/cursor.hpp"
#include "core/window/access.hpp"

namespace mpix::core::rma {

struct OneSidedOperation {
  Verb verb;
  Update update;
  Buffer operand;  // empty if the update has none
  Buffer result;   // empty unless the verb fetches
  int rank;
  std::int64_t displacement;
  Buffer target;             // without an origin
  std::size_t bytes;         // of the target's data that take part
  std::size_t unit = 1;      // no access may end within this many
  std::uint64_t offset = 0;  // of the target's origin, once the displacement is checked
};

// Walks the target's layout, and cuts it into pieces of a given size.
class Segmenter {
 public:
  struct Batch {
    std::span<const Segment> segments;  // valid until the next call
    std::size_t position;               // among the operation's packed bytes
    std::size_t bytes;
  };

  // For batches that carry no data.
  static constexpr std::size_t most_room = std::size_t{1} << 30;

  // The operation has bytes.
  explicit Segmenter(const OneSidedOperation& operation);

  bool done() const { return position_ == operation_.bytes; }
  // Data and segments together take at most `room` bytes.
  Batch next(std::size_t room);

 private:
  Segment take(std::size_t most);

  const OneSidedOperation& operation_;
  Piece layout_;
  Cursor cursor_;
  std::size_t position_ = 0;
  std::array<Segment, 128> segments_;
};

}  // namespace mpix::core::rma
