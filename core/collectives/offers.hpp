// How a member of a team offers its data in a meeting, and how the others find their parts in it.
// Each writer chooses a way by its own sizes, and tells the readers in its cell.
//
// `Out` gives the Region that the member has for a reader.
#pragma once

#include "core/collectives/in_team.hpp"
#include "core/endpoint/region.hpp"

namespace mpix::core::collectives {

// With the first two, and a stream that fits its ring, a writer does not wait for its readers.
enum class Way : std::uint8_t {
  cell,
  pocket,
  stream,  // in a shared lane
  loan,    // in a private one: the data is copied once, straight between the buffers
  none,    // the member only reads
};
// Joins the way in a cell's flags if the parts differ in size. The pocket then begins with their
// offsets. Otherwise the cell has the size of each.
inline constexpr unsigned uneven_flag = 8;

inline Way way_of(const TeamSync& sync, int member) {
  return static_cast<Way>(sync.flags_of(member) % uneven_flag);
}
inline bool is_uneven(const TeamSync& sync, int writer) {
  return (sync.flags_of(writer) & uneven_flag) != 0;
}

// What a cell holds, unless it is the data itself.
struct Notice {
  const Movement* movement = nullptr;  // for loans, from the writer and from the reader
  std::uintptr_t pocket = 0;
  std::uint64_t first_chunk = 0;
};

// Each member begins with the next, so that they do not all turn to the same one at once.
inline int other_member(const TeamSync& sync, int index) {
  const int member = sync.member() + 1 + index;
  return member < sync.size() ? member : member - sync.size();
}
template <class Action>
[[gnu::always_inline]] inline void for_others(const TeamSync& sync, int which, Action action) {
  const int count = which == everyone ? sync.size() - 1 : 1;
  for (int index = 0; index < count; ++index)
    action(which == everyone ? other_member(sync, index) : which);
}

template <class Out>
class Offer {
 public:
  [[gnu::always_inline]] Offer(TeamSync& sync, Route route, const Out& out)
      : sync_(sync), route_(route), out_(out) {
    if (!route.writes(sync.member())) return;
    parts_ = route.deals() ? sync.size() - 1 : 1;
    total_ = each_ = part(0).bytes;
    for (int index = 1; index < parts_; ++index) {
      const std::size_t bytes = part(index).bytes;
      if (bytes != each_) table_ = sync.size() * sizeof(std::size_t);
      total_ += bytes;
    }
    // Nobody would copy while a lone writer fills a large pocket.
    const std::size_t pocket_room =
        route.writer == everyone ? sync.lane().pocket_room() : Lane::least_pocket_room;
    way_ = table_ == 0 && total_ <= SyncCell::room ? Way::cell
           : table_ + total_ <= pocket_room        ? Way::pocket
           : sync.lane().shared()                  ? Way::stream
                                                   : Way::loan;
  }

  Way way() const { return way_; }
  int parts() const { return parts_; }
  [[gnu::always_inline]] Region part(int index) const { return out_(other_member(sync_, index)); }

  // Arrives at the meeting. The movement must last until the member leaves it.
  [[gnu::always_inline]] void post(const Movement& movement) const {
    std::byte* pocket = nullptr;
    if (way_ == Way::pocket || (way_ == Way::stream && table_ != 0)) {
      pocket = sync_.next_pocket(table_ + total_);
      if (table_ != 0) write_offsets(reinterpret_cast<std::size_t*>(pocket));
      if (way_ == Way::pocket) pack_parts(pocket + table_);
    }
    SyncCell& cell = sync_.open(route_.purpose, each_, route_.root());
    if (way_ == Way::cell) {
      pack_parts(cell.data);
    } else {
      cell.put(Notice{&movement, sync_.lane().name_of(pocket), sync_.chunks_sent});
    }
    sync_.post(static_cast<unsigned>(way_) | (table_ != 0 ? uneven_flag : 0));
    if (route_.writer != route_.reader && route_.root() == sync_.member()) sync_.wake();
  }

 private:
  [[gnu::always_inline]] void pack_parts(std::byte* to) const {
    for (int index = 0; index < parts_; ++index) {
      const Region from = part(index);
      if (from.bytes < threads::least_bulk_bytes) [[likely]] {
        from.read(0, {to, from.bytes});
      } else {
        copy_for_other(from.buffer(), 0, bytes_at(to, from.bytes), 0, from.bytes);
      }
      to += from.bytes;
    }
  }

  void write_offsets(std::size_t* offsets) const {
    offsets[0] = 0;
    for (int index = 0; index < parts_; ++index)
      offsets[index + 1] = offsets[index] + part(index).bytes;
  }

  TeamSync& sync_;
  Route route_;
  const Out& out_;
  Way way_ = Way::none;
  int parts_ = 0;
  std::size_t each_ = 0;
  std::size_t total_ = 0;
  std::size_t table_ = 0;  // the bytes of the offsets
};

// The wait of a reader. It expects all parts to be like the first that it has room for.
template <class In>
[[gnu::always_inline]] inline auto arrival_of_writers(TeamSync& sync, Route route, const In& in) {
  const Region first = in(route.writer == everyone ? other_member(sync, 0) : route.writer);
  return sync.arrival_of(route.writer, first.bytes * (route.deals() ? sync.size() - 1 : 1));
}

inline void check_part(TeamSync& sync, bool exact, int writer, std::size_t sent, std::size_t room) {
  if (sent != room) [[unlikely]]
    (exact ? check_exact : check_fit)(sync, sent, room, sync.rank_of(writer));
}

// A reader's part of what a writer has in its cell, pocket or stream.
struct OfferedPart {
  [[gnu::always_inline]] OfferedPart(const TeamSync& sync, Route route, int writer) {
    const SyncCell& cell = sync.cell(writer);
    all =
        way_of(sync, writer) == Way::cell ? cell.data : sync.lane().find(cell.get<Notice>().pocket);
    bytes = cell.bytes;
    if (!route.deals()) return;
    int index = sync.member() - writer - 1;
    if (index < 0) index += sync.size();
    offset = index * bytes;
    if (!is_uneven(sync, writer)) return;
    const auto* offsets = reinterpret_cast<const std::size_t*>(all);
    offset = offsets[index];
    bytes = offsets[index + 1] - offset;
    all += sync.size() * sizeof(std::size_t);
  }

  // Not for a stream.
  [[gnu::always_inline]] void copy_into(const Region& into) const {
    into.write(0, {all + offset, std::min(bytes, into.bytes)});
  }

  const std::byte* all;
  std::size_t offset = 0;
  std::size_t bytes;
};

}  // namespace mpix::core::collectives
