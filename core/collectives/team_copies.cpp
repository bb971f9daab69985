// The one algorithm by which a team moves data.
#include <algorithm>

#include "core/collectives/offers.hpp"
#include "core/collectives/streams.hpp"
#include "threads/bulk_copy.hpp"

namespace mpix::core::collectives {
namespace {

// From this size on, the root of a broadcast or scatter does a share of the copying.
constexpr std::size_t least_shared_copy = 32 * 1024;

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
      : sync_(sync), movement_(movement), route_(movement.route) {}

  // Arrives at the meeting.
  Way offer() {
    const auto out = [&](int reader) { return Region(movement_.out(reader)); };
    const Offer offer(sync_, route_, out);
    if (offer.way() == Way::stream) {
      const int readers = route_.reader == everyone && offer.parts() == 1 ? sync_.size() - 1 : 1;
      for (int index = 0; index < offer.parts(); ++index)
        streams().write(offer.part(index).buffer(), readers);
    }
    offer.post(movement_);
    if (streams_) streams_->advance();
    return offer.way();
  }

  // Whether a member that lends its buffer copies some of it itself.
  bool pushes(int writer) const {
    return route_.writer == everyone || sync_.cell(writer).bytes >= least_shared_copy;
  }

  // For a writer with a loan, once its readers have arrived.
  void push() const {
    for_others(sync_, route_.reader, [&](int reader) {
      if (way_of(sync_, reader) == Way::cell) return;
      const Buffer from = movement_.out(reader);
      const Buffer into = movement_of(reader).in(sync_.member());
      copy_for_other(from, 0, into, 0,
                     pushed(sync_.member(), std::min(from.bytes(), into.bytes())));
    });
  }

  // For a reader, once its writers have arrived. Says whether any of them has made a loan.
  bool take() {
    bool borrowed = false;
    for_others(sync_, route_.writer, [&](int writer) {
      const Buffer into = movement_.in(writer);
      if (way_of(sync_, writer) != Way::loan) return take_copy(writer, into);
      borrowed = true;
      // A writer that copies all of its only part may have left by now.
      const auto from = [&] { return movement_of(writer).out(sync_.member()); };
      const std::size_t sent = is_uneven(sync_, writer) ? from().bytes() : sync_.cell(writer).bytes;
      check_part(sync_, movement_.exact, writer, sent, into.bytes());
      const std::size_t bytes = std::min(sent, into.bytes());
      const std::size_t start =
          way_of(sync_, sync_.member()) == Way::cell ? 0 : pushed(writer, bytes);
      if (start < bytes) copy_for_self(from(), start, into, start, bytes - start);
    });
    return borrowed;
  }

  bool streaming() const { return streams_.has_value(); }
  Streams& streams() { return streams_ ? *streams_ : streams_.emplace(sync_); }

 private:
  const Movement& movement_of(int member) const {
    return *sync_.cell(member).get<Notice>().movement;
  }

  // How much of a part its writer copies. A lone writer has an equal share of all the work.
  std::size_t pushed(int writer, std::size_t bytes) const {
    if (route_.writer == everyone) return bytes;
    return pushes(writer) ? bytes / sync_.size() & -threads::cache_line : 0;
  }

  void take_copy(int writer, const Buffer& into) {
    const OfferedPart part(sync_, route_, writer);
    check_part(sync_, movement_.exact, writer, part.bytes, into.bytes());
    if (way_of(sync_, writer) != Way::stream) return part.copy_into(into);
    streams().read(writer, sync_.cell(writer).get<Notice>().first_chunk, part.offset, part.bytes,
                   into);
  }

  TeamSync& sync_;
  const Movement& movement_;
  const Route& route_;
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
  const Route& route = movement.route;
  const auto keep_own_part = [&] {
    if (route.keeps(own)) deliver(sync, movement.out(own), movement.in(own), sync.own_rank());
  };
  const auto in = [&](int writer) { return Region(movement.in(writer)); };
  if (sync.size() == 1) co_return keep_own_part();

  Mover mover(sync, movement);
  bool lends = false;
  if (!movement.offered) {
    co_await sync.room();
    lends = mover.offer() == Way::loan;
    keep_own_part();
  }
  // A member in another collective makes all who wait for it leave. So both sides of a loan wait
  // for everybody before they use it, and neither is left with the other's buffer.
  if (lends) {
    co_await sync.all();
    if (mover.pushes(own)) mover.push();
  }
  bool borrows = false;
  if (route.reads(own)) {
    co_await arrival_of_writers(sync, route, in);
    if (route.writer != everyone && way_of(sync, route.writer) == Way::loan) co_await sync.all();
    borrows = mover.take();
  }
  if (mover.streaming()) co_await mover.streams().complete();
  if (!lends && !borrows) co_return;

  // In a gather, only the two sides of a loan know of it.
  if (route.reader != everyone) {
    if (lends) sync.finish();
    for (int writer = 0; borrows && writer < sync.size(); ++writer) {
      if (way_of(sync, writer) == Way::loan) co_await sync.finished(writer);
    }
    co_return;
  }
  const bool waits = lends || mover.pushes(route.writer);
  sync.attend(Purpose::sequel);
  if (own == route.writer) sync.wake();
  if (waits) co_await sync.arrival_of(lends ? everyone : route.writer);
}

}  // namespace mpix::core::collectives
