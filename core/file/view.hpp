// Which bytes of a file a rank sees. A *position* counts those bytes alone, and an *offset* counts
// all bytes of the file.
#pragma once

#include <vector>

#include "core/datatype/cursor.hpp"
#include "core/datatype/datatype.hpp"
#include "core/file/storage.hpp"

namespace mpix::core::file {

enum class Representation : std::uint8_t { native, internal, external32 };

// Throws MPI_ERR_UNSUPPORTED_DATAREP for any other name.
Representation representation_named(std::string_view name);
std::string_view name_of(Representation representation);

// Keeps a datatype, and its handle, from being freed.
class HeldType {
 public:
  explicit HeldType(const Datatype& type) : type_(type) { type.retain(); }
  ~HeldType() { type_.release(); }
  HeldType(const HeldType&) = delete;
  HeldType& operator=(const HeldType&) = delete;

  const Datatype& operator*() const { return type_; }

 private:
  const Datatype& type_;
};

// `count` runs of `length` bytes, whose offsets lie `stride` apart.
struct Runs {
  std::int64_t last_offset() const { return offset + (count - 1) * stride; }

  std::int64_t offset = 0;
  std::int64_t length = 0;
  std::int64_t count = 1;
  std::int64_t stride = 0;
};

// A datatype as it lies in the file.
struct Tile {
  Tile(const Datatype& type, Representation representation);
  Tile(const Tile&) = delete;
  Tile& operator=(const Tile&) = delete;

  std::int64_t size() const { return static_cast<std::int64_t>(layout.size()); }

  LayoutStore store;
  Piece layout;
  std::int64_t extent;
  Range bounds;  // of its data
  std::int64_t runs = 0;
  bool goes_back = false;  // a run starts before the one before it
  bool overlaps = false;
};

// It never changes, so an access that is under way can keep the one that it began with. Other
// ranks may read it, so it shares no cache line with its count of references.
class alignas(64) View {
 public:
  // Throws if the standard does not allow the types.
  View(std::int64_t displacement, const Datatype& etype, const Datatype& filetype,
       Representation representation, bool writable);

  const Datatype& etype() const { return *etype_; }
  const Datatype& filetype() const { return *filetype_; }
  Representation representation() const { return representation_; }
  const Tile& tile() const { return tile_; }
  // At least 1.
  std::int64_t etype_bytes() const { return etype_bytes_; }
  bool empty() const { return tile_.size() == 0; }
  bool contiguous() const { return tile_.runs == 1 && tile_.extent == tile_.size(); }

  // The positions of `bytes` bytes that follow `etypes` etypes. Throws MPI_ERR_ARG if there are
  // none, or if their offsets would overflow. The functions below rely on that check.
  Range positions(std::int64_t etypes, std::int64_t bytes) const;
  std::int64_t offset_of(std::int64_t position) const;
  // Whether each of the positions has a larger offset than the one before it.
  bool ascends(Range positions) const;
  // A range that holds the offsets of all, and no more than it must if they ascend.
  Range offsets_of(Range positions) const;
  // The first of some ascending positions that lies at or after `offset`, or else their end.
  std::int64_t position_at(std::int64_t offset, Range positions) const;
  // How many etypes start before `offset`.
  std::int64_t etypes_before(std::int64_t offset) const;

  // MPI_DISPLACEMENT_CURRENT is known only after the ranks have agreed that their views are legal.
  std::int64_t displacement;

 private:
  HeldType etype_;
  HeldType filetype_;
  Representation representation_;
  Tile tile_;
  std::int64_t etype_bytes_ = 1;
};

// Lists the runs that some positions cover, in order. The range of positions is not empty.
class Walker {
 public:
  // No batch has more entries, so one that has reserved room for these never allocates.
  static constexpr std::size_t most_entries = 2048;

  Walker(const Tile& tile, std::int64_t displacement, Range positions);
  Walker(const View& view, Range positions) : Walker(view.tile(), view.displacement, positions) {}

  // Replaces the batch by the next one, of at most `limit` bytes. Returns how many it has.
  std::int64_t next_batch(std::vector<Runs>& batch, std::int64_t limit);

 private:
  Runs next_runs(std::int64_t limit);

  Piece tiles_;
  Cursor cursor_;
  std::int64_t left_;
};

}  // namespace mpix::core::file
