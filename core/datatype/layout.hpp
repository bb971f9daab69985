// Where the bytes of one item lie: a tree of repetitions, kept as small as its regularity allows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace mpix::core {

// `count` equal elements. An element is a run of `unit` bytes, or the sequence of `children`.
struct Piece {
  std::ptrdiff_t offset = 0;  // from the origin of the parent's element
  std::size_t count = 1;
  std::size_t unit = 0;  // packed bytes of one element
  std::ptrdiff_t stride = 0;
  const std::ptrdiff_t* places = nullptr;  // takes the place of `stride` where there is no rule
  const Piece* children = nullptr;
  std::uint32_t child_count = 0;
  std::uint32_t depth = 0;  // levels of children below
  std::size_t start = 0;    // packed bytes of the siblings before it

  static Piece run(std::size_t bytes, std::ptrdiff_t offset = 0) {
    return {.offset = offset, .unit = bytes};
  }

  std::size_t size() const { return count * unit; }
  bool is_run() const { return count == 1 && children == nullptr; }
  std::ptrdiff_t place(std::size_t index) const {
    return offset + (places ? places[index] : static_cast<std::ptrdiff_t>(index) * stride);
  }
  Piece shifted(std::ptrdiff_t bytes) const {
    Piece result = *this;
    result.offset += bytes;
    return result;
  }
};

// `count` copies of `piece`, `stride` bytes apart. Where that needs a new level, the result
// points to `piece` itself.
Piece repeat_in_place(const Piece& piece, std::size_t count, std::ptrdiff_t stride);

// Builds pieces in normal form, and owns what they point to.
class LayoutStore {
 public:
  Piece repeat(const Piece& piece, std::size_t count, std::ptrdiff_t stride);
  Piece sequence(const std::vector<Piece>& pieces);
  // Asks for each piece a few times, and holds none but those that the result needs. The answers
  // must be the same each time.
  Piece sequence(std::size_t count, const std::function<Piece(std::size_t)>& piece_at);
  // A copy that lives as long as the store.
  const Piece& keep(const Piece& piece);

 private:
  class Series;
  Piece scatter(const Series& alike);
  Piece list(const Series& series);

  // The inner vectors never change, so their contents stay in place as the outer ones grow.
  std::vector<std::vector<Piece>> pieces_;
  std::vector<std::vector<std::ptrdiff_t>> places_;
};

}  // namespace mpix::core
