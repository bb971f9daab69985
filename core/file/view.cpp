// Checks views, and walks them with the datatype cursor.
#include "core/file/view.hpp"

#include <algorithm>
#include <array>

#include "core/datatype/decode.hpp"
#include "core/error.hpp"
#include "core/file/external32.hpp"
#include "core/setting_values.hpp"

namespace mpix::core::file {
namespace {

constexpr std::array<std::string_view, 3> representation_names{"native", "internal", "external32"};

// The class is the one that ROMIO gives.
void check_displacements(const Tile& tile, const char* name, bool writable) {
  if (tile.goes_back) fail(MPI_ERR_IO, "the displacements of the {} must not decrease", name);
  if (tile.bounds.first < 0) fail(MPI_ERR_IO, "the {} has a negative displacement", name);
  if (tile.overlaps && writable)
    fail(MPI_ERR_IO, "the {} has parts that overlap, and the file is open for writing", name);
}

}  // namespace

Representation representation_named(std::string_view name) {
  const auto* found =
      std::find(representation_names.begin(), representation_names.end(), lower_case(name));
  if (found == representation_names.end()) {
    fail(MPI_ERR_UNSUPPORTED_DATAREP,
         "the data representation '{}' is none of native, internal and external32", name);
  }
  return static_cast<Representation>(found - representation_names.begin());
}

std::string_view name_of(Representation representation) {
  return representation_names[static_cast<std::size_t>(representation)];
}

Tile::Tile(const Datatype& type, Representation representation)
    : layout(type.layout() != nullptr ? *type.layout() : Piece::run(type.size())),
      extent(type.extent()) {
  if (representation == Representation::external32) {
    const ExternalType external(type.handle());
    layout = decode_datatype(external.handle(), store).layout;
    extent = query_bounds(external.handle()).extent;
  }
  if (size() == 0) return;
  Walker walker(*this, 0, {0, size()});
  std::vector<Runs> batch;
  std::int64_t last_offset = 0;
  while (walker.next_batch(batch, size()) > 0) {
    for (const Runs& next : batch) {
      if (runs == 0) bounds = {last_offset = next.offset, next.offset};
      goes_back |= next.offset < last_offset || (next.count > 1 && next.stride < 0);
      overlaps |= next.offset < bounds.end || (next.count > 1 && next.stride < next.length);
      last_offset = next.last_offset();
      bounds.end = std::max(bounds.end, last_offset + next.length);
      runs += next.count;
    }
  }
}

View::View(std::int64_t displacement, const Datatype& etype, const Datatype& filetype,
           Representation representation, bool writable)
    : displacement(displacement),
      etype_(etype),
      filetype_(filetype),
      representation_(representation),
      tile_(filetype, representation) {
  const Tile element(etype, representation);
  check_displacements(element, "etype", writable);
  check_displacements(tile_, "filetype", writable);
  etype_bytes_ = std::max<std::int64_t>(element.size(), 1);
  if (empty()) return;
  if (tile_.extent < 0) fail(MPI_ERR_TYPE, "the filetype has a negative extent ({})", tile_.extent);
  if (element.size() == 0 || tile_.size() % element.size() != 0) {
    fail(MPI_ERR_ARG, "a filetype of {} bytes is not made of etypes of {} bytes", tile_.size(),
         element.size());
  }
}

Range View::positions(std::int64_t etypes, std::int64_t bytes) const {
  if (etypes < 0) fail(MPI_ERR_ARG, "the offset is negative ({})", etypes);
  Range result;
  std::int64_t reach = 0;
  if (__builtin_mul_overflow(etypes, etype_bytes_, &result.first) ||
      __builtin_add_overflow(result.first, bytes, &result.end) ||
      __builtin_add_overflow(result.end, tile_.size(), &reach) ||
      __builtin_mul_overflow(empty() ? 0 : result.end / tile_.size(), tile_.extent, &reach) ||
      __builtin_add_overflow(reach, displacement, &reach) ||
      __builtin_add_overflow(reach, tile_.bounds.end, &reach)) {
    fail(MPI_ERR_ARG, "the offset {} lies beyond the largest size that a file can have", etypes);
  }
  return result;
}

std::int64_t View::offset_of(std::int64_t position) const {
  if (empty()) return displacement;
  if (contiguous()) return displacement + tile_.bounds.first + position;
  const Cursor cursor(tile_.layout, nullptr, position % tile_.size());
  return displacement + position / tile_.size() * tile_.extent +
         static_cast<std::int64_t>(cursor.address());
}

// A filetype that is longer than its extent is common where an access stays within one copy of it.
bool View::ascends(Range positions) const {
  return !tile_.overlaps && (tile_.bounds.size() <= tile_.extent ||
                             positions.first / tile_.size() == (positions.end - 1) / tile_.size());
}

Range View::offsets_of(Range positions) const {
  if (ascends(positions)) return {offset_of(positions.first), offset_of(positions.end - 1) + 1};
  const auto origin_of_tile = [&](std::int64_t position) {
    return displacement + position / tile_.size() * tile_.extent;
  };
  return {origin_of_tile(positions.first) + tile_.bounds.first,
          origin_of_tile(positions.end - 1) + tile_.bounds.end};
}

std::int64_t View::position_at(std::int64_t offset, Range positions) const {
  while (!positions.empty()) {
    const std::int64_t middle = positions.first + positions.size() / 2;
    if (offset_of(middle) < offset) {
      positions.first = middle + 1;
    } else {
      positions.end = middle;
    }
  }
  return positions.first;
}

std::int64_t View::etypes_before(std::int64_t offset) const {
  if (empty() || offset <= displacement) return 0;
  const std::int64_t tiles = tile_.extent > 0 ? (offset - displacement) / tile_.extent + 1 : 1;
  return (position_at(offset, {0, tiles * tile_.size()}) + etype_bytes_ - 1) / etype_bytes_;
}

Walker::Walker(const Tile& tile, std::int64_t displacement, Range positions)
    : tiles_(repeat_in_place(tile.layout, (positions.end - 1) / tile.size() + 1, tile.extent)),
      cursor_(tiles_, reinterpret_cast<const void*>(displacement), positions.first),
      left_(positions.size()) {}

Runs Walker::next_runs(std::int64_t limit) {
  cursor_.refill();
  Runs runs{static_cast<std::int64_t>(cursor_.address()),
            std::min(static_cast<std::int64_t>(cursor_.rest()), limit)};
  if (!cursor_.at_several_blocks() || cursor_.blocks().places != nullptr ||
      limit / 2 < runs.length) {
    cursor_.pass_bytes(runs.length);
    return runs;
  }
  runs.count = std::min(static_cast<std::int64_t>(cursor_.block_count()), limit / runs.length);
  runs.stride = cursor_.blocks().stride;
  cursor_.pass_blocks(runs.count);
  return runs;
}

std::int64_t Walker::next_batch(std::vector<Runs>& batch, std::int64_t limit) {
  batch.clear();
  limit = std::min(limit, left_);
  std::int64_t bytes = 0;
  while (bytes < limit && batch.size() < most_entries) {
    const Runs runs = next_runs(limit - bytes);
    bytes += runs.count * runs.length;
    if (runs.count == 1 && !batch.empty() && batch.back().count == 1 &&
        batch.back().offset + batch.back().length == runs.offset) {
      batch.back().length += runs.length;
    } else {
      batch.push_back(runs);
    }
  }
  left_ -= bytes;
  return bytes;
}

}  // namespace mpix::core::file
