// The one algorithm by which a team moves data. Each writer chooses a way by its own sizes, and
// tells the readers in its cell.
#include <algorithm>

#include "core/collectives/in_team.hpp"
#include "core/collectives/streams.hpp"
#include "core/endpoint/region.hpp"
#include "threads/bulk_copy.hpp"

namespace mpix::core::collectives {
namespace {

// From this size on, the root of a broadcast or scatter does a share of the copying.
constexpr std::size_t least_shared_copy = 32 * 1024;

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
constexpr unsigned uneven_flag = 8;

// What a cell holds, unless it is the data itself.
struct Notice {
  const Movement* movement = nullptr;  // for loans, from the writer and from the reader
  std::uintptr_t pocket = 0;
  std::uint64_t first_chunk = 0;
};

template <auto copy_run>
void copy_by(const Buffer& from, std::size_t from_offset, const Buffer& into,
             std::size_t into_offset, std::size_t bytes) {
  if (bytes == 0) return;
  if (!from.contiguous() || !into.contiguous()) [[unlikely]]
    return copy_scattered(from, from_offset, into, into_offset, bytes);
  copy_run(into.data() + into_offset, from.data() + from_offset, bytes);
}

void copy_what_fits(const Buffer& from, const Buffer& into) {
  if (from.origin == into.origin && from.type == into.type) return;
  copy_for_self(from, 0, into, 0, std::min(from.bytes(), into.bytes()));
}

class Mover {
 public:
  Mover(TeamSync& sync, const Movement& movement)
      : writes(movement.writer == everyone ? movement.reader != sync.member()
                                           : movement.writer == sync.member()),
        reads(movement.reader == everyone ? movement.writer != sync.member()
                                          : movement.reader == sync.member()),
        sync_(sync),
        movement_(movement) {}

  Way way_of(int member) const { return static_cast<Way>(sync_.flags_of(member) % uneven_flag); }

  // Arrives at the meeting.
  Way offer() {
    const int parts = !writes ? 0 : movement_.from_parts ? sync_.size() - 1 : 1;
    const std::size_t each = writes ? part(0).bytes() : 0;
    std::size_t total = each;
    bool uneven = false;
    for (int index = 1; index < parts; ++index) {
      const std::size_t bytes = part(index).bytes();
      uneven |= bytes != each;
      total += bytes;
    }
    const std::size_t table = uneven ? sync_.size() * sizeof(std::size_t) : 0;
    const Way way = !writes                              ? Way::none
                    : !uneven && total <= SyncCell::room ? Way::cell
                    : table + total <= pocket_room()     ? Way::pocket
                    : sync_.lane().shared()              ? Way::stream
                                                         : Way::loan;
    std::byte* pocket = nullptr;
    if (way == Way::pocket || (way == Way::stream && uneven))
      pocket = sync_.next_pocket(table + total);
    if (way == Way::stream) {
      const int readers = movement_.reader == everyone && parts == 1 ? sync_.size() - 1 : 1;
      for (int index = 0; index < parts; ++index) streams().write(part(index), readers);
    }
    if (pocket != nullptr && uneven) write_offsets(reinterpret_cast<std::size_t*>(pocket));
    if (way == Way::pocket) pack_parts(parts, pocket + table);

    const int root = std::max({movement_.writer, movement_.reader, 0});
    SyncCell& cell = sync_.open(movement_.purpose, each, root);
    if (way == Way::cell) {
      pack_parts(parts, cell.data);
    } else {
      cell.put(Notice{&movement_, sync_.lane().name_of(pocket), sync_.chunks_sent});
    }
    sync_.post(static_cast<unsigned>(way) | (uneven ? uneven_flag : 0));
    if (movement_.writer != movement_.reader && root == sync_.member()) sync_.wake();
    if (streams_) streams_->advance();
    return way;
  }

  // Whether a member that lends its buffer copies some of it itself.
  bool pushes(int writer) const {
    return movement_.writer == everyone || sync_.cell(writer).bytes >= least_shared_copy;
  }

  // For a writer with a loan, once its readers have arrived.
  void push() const {
    for_others(movement_.reader, [&](int reader) {
      if (way_of(reader) == Way::cell) return;
      const Buffer from = movement_.out(reader);
      const Buffer into = movement_of(reader).in(sync_.member());
      copy_for_other(from, 0, into, 0,
                     pushed(sync_.member(), std::min(from.bytes(), into.bytes())));
    });
  }

  // For a reader, once its writers have arrived. Says whether any of them has made a loan.
  bool take() {
    bool borrowed = false;
    for_others(movement_.writer, [&](int writer) {
      const Buffer into = movement_.in(writer);
      if (way_of(writer) != Way::loan) return take_copy(writer, into);
      borrowed = true;
      // A writer that copies all of its only part may have left by now.
      const auto from = [&] { return movement_of(writer).out(sync_.member()); };
      const std::size_t sent = is_uneven(writer) ? from().bytes() : sync_.cell(writer).bytes;
      check(writer, sent, into);
      const std::size_t bytes = std::min(sent, into.bytes());
      const std::size_t start = way_of(sync_.member()) == Way::cell ? 0 : pushed(writer, bytes);
      if (start < bytes) copy_for_self(from(), start, into, start, bytes - start);
    });
    return borrowed;
  }

  bool streaming() const { return streams_.has_value(); }
  Streams& streams() { return streams_ ? *streams_ : streams_.emplace(sync_); }

  const bool writes;  // to other members
  const bool reads;

 private:
  // Each member begins with the next, so that they do not all turn to the same one at once.
  int other(int index) const {
    const int member = sync_.member() + 1 + index;
    return member < sync_.size() ? member : member - sync_.size();
  }
  template <class Action>
  void for_others(int which, Action action) const {
    if (which != everyone) return action(which);
    for (int index = 0; index < sync_.size() - 1; ++index) action(other(index));
  }

  // Nobody would copy while a lone writer fills a large pocket.
  std::size_t pocket_room() const {
    return movement_.writer == everyone ? sync_.lane().pocket_room() : Lane::least_pocket_room;
  }

  bool is_uneven(int writer) const { return (sync_.flags_of(writer) & uneven_flag) != 0; }
  Buffer part(int index) const { return movement_.out(other(index)); }

  void pack_parts(int parts, std::byte* to) const {
    for (int index = 0; index < parts; ++index) {
      const Buffer from = part(index);
      const std::size_t bytes = from.bytes();
      copy_for_other(from, 0, bytes_at(to, bytes), 0, bytes);
      to += bytes;
    }
  }

  void write_offsets(std::size_t* offsets) const {
    offsets[0] = 0;
    for (int index = 0; index < sync_.size() - 1; ++index)
      offsets[index + 1] = offsets[index] + part(index).bytes();
  }

  const Movement& movement_of(int member) const {
    return *sync_.cell(member).get<Notice>().movement;
  }

  // How much of a part its writer copies. A lone writer has an equal share of all the work.
  std::size_t pushed(int writer, std::size_t bytes) const {
    if (movement_.writer == everyone) return bytes;
    return pushes(writer) ? bytes / sync_.size() & -threads::cache_line : 0;
  }

  void check(int writer, std::size_t sent, const Buffer& into) const {
    if (sent != into.bytes()) [[unlikely]]
      (movement_.exact ? check_exact : check_fit)(sync_, sent, into.bytes(), sync_.rank_of(writer));
  }

  void take_copy(int writer, const Buffer& into) {
    const SyncCell& cell = sync_.cell(writer);
    const Way way = way_of(writer);
    const auto notice = way == Way::cell ? Notice{} : cell.get<Notice>();
    const std::byte* data = way == Way::cell ? cell.data : sync_.lane().find(notice.pocket);
    int index = movement_.from_parts ? sync_.member() - writer - 1 : 0;
    if (index < 0) index += sync_.size();
    std::size_t offset = index * cell.bytes;
    std::size_t bytes = cell.bytes;
    if (is_uneven(writer)) {
      const auto* offsets = reinterpret_cast<const std::size_t*>(data);
      offset = offsets[index];
      bytes = offsets[index + 1] - offset;
      data += sync_.size() * sizeof(std::size_t);
    }
    check(writer, bytes, into);
    if (way == Way::stream) return streams().read(writer, notice.first_chunk, offset, bytes, into);
    Region(into).write(0, {data + offset, std::min(bytes, into.bytes())});
  }

  TeamSync& sync_;
  const Movement& movement_;
  std::optional<Streams> streams_;
};

}  // namespace

void check_fit(TeamSync& sync, std::size_t sent, std::size_t room, int source) {
  if (sent <= room) return;
  sync.note(
      {MPI_ERR_TRUNCATE, fmt::format("{} bytes from rank {} were truncated: the buffer holds {}",
                                     sent, source, room)});
}

void check_exact(TeamSync& sync, std::size_t sent, std::size_t room, int source) {
  if (sent >= room) return check_fit(sync, sent, room, source);
  sync.note(
      {MPI_ERR_OTHER, fmt::format("the ranks disagree on the size: rank {} gave {} bytes, not {}",
                                  source, sent, room)});
}

void copy_for_self(const Buffer& from, std::size_t from_offset, const Buffer& into,
                   std::size_t into_offset, std::size_t bytes) {
  copy_by<copy_bytes>(from, from_offset, into, into_offset, bytes);
}

void copy_for_other(const Buffer& from, std::size_t from_offset, const Buffer& into,
                    std::size_t into_offset, std::size_t bytes) {
  if (bytes <= few_bytes) return copy_for_self(from, from_offset, into, into_offset, bytes);
  copy_by<threads::bulk_copy>(from, from_offset, into, into_offset, bytes);
}

void deliver(TeamSync& sync, const Buffer& from, const Buffer& into, int source) {
  check_fit(sync, from.bytes(), into.bytes(), source);
  copy_what_fits(from, into);
}

Task team_move(TeamSync& sync, Movement movement) {
  const int own = sync.member();
  const auto keep_own_part = [&] {
    if (movement.purpose != Purpose::broadcast &&
        (movement.writer == everyone || movement.writer == own) &&
        (movement.reader == everyone || movement.reader == own)) {
      deliver(sync, movement.out(own), movement.in(own), sync.own_rank());
    }
  };
  if (sync.size() == 1) co_return keep_own_part();

  Mover mover(sync, movement);
  co_await sync.room();
  const bool lends = mover.offer() == Way::loan;
  keep_own_part();
  // A member in another collective makes all who wait for it leave. So both sides of a loan wait
  // for everybody before they use it, and neither is left with the other's buffer.
  if (lends) {
    co_await sync.all();
    if (mover.pushes(own)) mover.push();
  }
  bool borrows = false;
  if (mover.reads) {
    co_await sync.arrival_of(movement.writer);
    if (movement.writer != everyone && mover.way_of(movement.writer) == Way::loan)
      co_await sync.all();
    borrows = mover.take();
  }
  if (mover.streaming()) co_await mover.streams().complete();
  if (!lends && !borrows) co_return;

  // In a gather, only the two sides of a loan know of it.
  if (movement.reader != everyone) {
    if (lends) sync.finish();
    for (int writer = 0; borrows && writer < sync.size(); ++writer) {
      if (mover.way_of(writer) == Way::loan) co_await sync.finished(writer);
    }
    co_return;
  }
  const bool waits = lends || mover.pushes(movement.writer);
  sync.attend(Purpose::sequel);
  if (own == movement.writer) sync.wake();
  if (waits) co_await sync.arrival_of(lends ? everyone : movement.writer);
}

}  // namespace mpix::core::collectives
