// The rules that keep a layout small: gapless runs merge, and regular lists become repetitions.
#include "core/datatype/layout.hpp"

#include <algorithm>
#include <utility>

namespace mpix::core {
namespace {

// Longer sequences stay shared, or nesting could double a layout's size at each level.
constexpr std::size_t longest_spliced = 8;
// A table of places is walked about this many times faster than a list of runs.
constexpr std::size_t table_advantage = 4;

bool same_shape(const Piece& one, const Piece& other) {
  return one.count == other.count && one.unit == other.unit && one.stride == other.stride &&
         one.places == other.places && one.children == other.children;
}

bool extends(const Piece& run, const Piece& next) {
  return run.is_run() && next.is_run() &&
         run.offset + static_cast<std::ptrdiff_t>(run.unit) == next.offset;
}

bool is_short_list(const Piece& piece) {
  return piece.count == 1 && piece.children != nullptr && piece.child_count <= longest_spliced;
}

Piece parent_of(const Piece& only_child) {
  return {.unit = only_child.size(),
          .children = &only_child,
          .child_count = 1,
          .depth = only_child.depth + 1};
}

}  // namespace

Piece repeat_in_place(const Piece& piece, std::size_t count, std::ptrdiff_t stride) {
  if (count == 0 || piece.size() == 0) return {};
  if (count == 1) return piece;
  if (piece.is_run() && stride == static_cast<std::ptrdiff_t>(piece.unit))
    return Piece::run(count * piece.unit, piece.offset);
  Piece result = piece;
  if (piece.count > 1) {
    if (!piece.places && piece.stride * static_cast<std::ptrdiff_t>(piece.count) == stride) {
      result.count *= count;
      return result;
    }
    result = parent_of(piece);
  }
  result.count = count;
  result.stride = stride;
  return result;
}

Piece LayoutStore::repeat(const Piece& piece, std::size_t count, std::ptrdiff_t stride) {
  Piece result = repeat_in_place(piece, count, stride);
  if (result.children == &piece) result.children = &keep(piece);
  return result;
}

// The pieces of a sequence that are not empty, and how regular they are.
class LayoutStore::Series {
 public:
  enum class NormalForm { as_given, merged };

  Series(std::size_t given, const std::function<Piece(std::size_t)>& piece_at, NormalForm form)
      : given_(given), piece_at_(piece_at), form_(form) {
    std::ptrdiff_t last_offset = 0;
    for_each([&](const Piece& piece) {
      if (count == 0) first = piece;
      if (count == 1) step = piece.offset - last_offset;
      alike &= same_shape(piece, first);
      evenly_spaced &= count == 0 || piece.offset - last_offset == step;
      last_offset = piece.offset;
      ++count;
    });
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    Piece held;  // until it is clear that the next piece does not extend it
    const auto add = [&](const Piece& next) {
      if (form_ == NormalForm::merged && held.size() != 0 && extends(held, next)) {
        held.unit += next.unit;
        return;
      }
      if (held.size() != 0) visit(held);
      held = next;
    };
    for (std::size_t index = 0; index < given_; ++index) {
      const Piece piece = piece_at_(index);
      if (piece.size() == 0) continue;
      if (form_ == NormalForm::merged && is_short_list(piece)) {
        for (const Piece& child : std::span(piece.children, piece.child_count))
          add(child.shifted(piece.offset));
      } else {
        add(piece);
      }
    }
    if (held.size() != 0) visit(held);
  }

  std::size_t count = 0;
  Piece first;
  std::ptrdiff_t step = 0;  // from the first to the second
  bool alike = true;
  bool evenly_spaced = true;

 private:
  std::size_t given_;
  const std::function<Piece(std::size_t)>& piece_at_;
  NormalForm form_;
};

Piece LayoutStore::sequence(const std::vector<Piece>& pieces) {
  return sequence(pieces.size(), [&](std::size_t index) { return pieces[index]; });
}

Piece LayoutStore::sequence(std::size_t count, const std::function<Piece(std::size_t)>& piece_at) {
  const Series given(count, piece_at, Series::NormalForm::as_given);
  if (given.count == 0) return {};
  if (given.alike && given.evenly_spaced) return scatter(given);
  const Series fewer(count, piece_at, Series::NormalForm::merged);
  if (fewer.alike) return scatter(fewer);
  if (given.alike && fewer.count * table_advantage > given.count) return scatter(given);
  return list(fewer);
}

// Those who ask for the same child in turn get one copy, and so compare as alike.
const Piece& LayoutStore::keep(const Piece& piece) {
  const bool kept = !pieces_.empty() && same_shape(pieces_.back().front(), piece) &&
                    pieces_.back().front().offset == piece.offset;
  if (!kept) pieces_.push_back({piece});
  return pieces_.back().front();
}

Piece LayoutStore::scatter(const Series& alike) {
  const Piece& first = alike.first;
  if (alike.evenly_spaced) return repeat(first, alike.count, alike.step);
  std::vector<std::ptrdiff_t> places;
  places.reserve(alike.count);
  alike.for_each([&](const Piece& piece) { places.push_back(piece.offset - first.offset); });
  Piece result = first.count == 1 ? first : parent_of(keep(first));
  result.count = places.size();
  result.places = places_.emplace_back(std::move(places)).data();
  return result;
}

Piece LayoutStore::list(const Series& series) {
  Piece result;
  std::vector<Piece> pieces;
  pieces.reserve(series.count);
  series.for_each([&](const Piece& piece) {
    pieces.emplace_back(piece).start = result.unit;
    result.unit += piece.size();
    result.depth = std::max(result.depth, piece.depth + 1);
  });
  result.child_count = static_cast<std::uint32_t>(pieces.size());
  result.children = pieces_.emplace_back(std::move(pieces)).data();
  return result;
}

}  // namespace mpix::core
