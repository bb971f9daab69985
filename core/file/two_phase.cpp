// The file is cut into equal blocks, which are dealt to the aggregators in turn. A round handles
// one block for each aggregator, starting at the lowest offset that any rank still has to move, so
// a gap of any size costs nothing. No rank keeps anything for each other rank.
//
// In a round, a rank sends each batch of its runs to the aggregator of their block, and then sends
// or receives the batch's data. It does so in a task of its own, while it may serve as an
// aggregator in this one. An aggregator finishes one batch before it takes the next, and a rank has
// one batch under way, so the two never wait for a third.
#include "core/file/two_phase.hpp"

#include <algorithm>

#include "core/collectives/collectives.hpp"
#include "core/file/buffering.hpp"
#include "core/file/consensus.hpp"

namespace mpix::core::file {
namespace {

// A batch is small enough to stay in a core's cache between its arrival and its use.
constexpr std::int64_t batch_bytes = 256 << 10;
// From this length on, a run is worth a system call of its own.
constexpr std::int64_t long_run = 128 << 10;
constexpr std::int64_t least_block_bytes = 64 << 10;
constexpr std::int64_t page_bytes = 4096;

enum Tag { runs_tag, written_tag, read_tag };

// In atomic mode one lock must cover all of a rank's access, so the rank does it itself.
bool uses_aggregators(const Access& access, int ranks) {
  if (access.positions.empty() || access.modes.atomic || ranks == 1) return false;
  const View& view = access.view();
  const Hints& hints = access.modes.hints;
  const Choice choice =
      access.direction == Direction::read ? hints.aggregate_reads : hints.aggregate_writes;
  if (choice == Choice::disable || !view.ascends(access.positions)) return false;
  return choice == Choice::enable ||
         (view.tile().size() / view.tile().runs < long_run &&
          view.offsets_of(access.positions).size() > access.positions.size());
}

std::int64_t stripe_bytes(const Hints& hints) {
  return hints.striping_unit != 0 ? hints.striping_unit : page_bytes;
}

// An equal share of the offsets for each aggregator, in whole stripes, as far as its buffer allows.
std::int64_t block_bytes_for(Range offsets, std::int64_t aggregators, const Hints& hints) {
  const std::int64_t unit = stripe_bytes(hints);
  const std::int64_t most = hints.collective_buffer_bytes;
  if (most <= unit) return most;
  const std::int64_t reach = offsets.size() + offsets.first % unit;
  const std::int64_t share = std::max((reach - 1) / aggregators + 1, least_block_bytes);
  return std::min((share - 1) / unit + 1, most / unit) * unit;
}

Buffer buffer_of(std::span<const std::byte> bytes) { return bytes_at(bytes.data(), bytes.size()); }

class Exchange {
 public:
  // `offsets` holds those of all ranks. A rank that brings no data may still be an aggregator.
  Exchange(const Participant& self, const Access& access, bool brings_data, Range offsets)
      : self_(self),
        access_(access),
        offsets_(offsets),
        block_bytes_(block_bytes_for(offsets, aggregators(), access.modes.hints)),
        origin_(offsets.first - offsets.first % stripe_bytes(access.modes.hints)),
        loads_(self.aggregators.size()),
        sieve_(self.storage, std::min(block_bytes_, access.sieve_limit())) {
    // Whatever a round needs is allocated here, where a failure can still be told to all.
    if (brings_data) {
      position_ = slices_.emplace(access).positions().first;
      own_batch_.reserve(Walker::most_entries);
      parts_.reserve(self.aggregators.size());
      if (slices_->needs_room()) own_room_.bytes(std::min(batch_bytes, access.positions.size()));
    }
    if (self.own_index < 0) return;
    served_batch_.resize(Walker::most_entries);
    served_data_ = served_room_.bytes(std::min(batch_bytes, block_bytes_)).origin;
    if (writing()) collected_.emplace(block_bytes_);
  }

  // The offset of the next byte that this rank has to move.
  Range next_offset() {
    if (slices_ && position_ == slices_->positions().end && !slices_->positions().empty()) {
      slices_->advance(std::min(position_, missing_) - slices_->positions().first);
    }
    if (!slices_ || slices_->positions().empty()) return no_range;
    const std::int64_t offset = access_.view().offset_of(position_);
    return {offset, offset + 1};
  }

  // A failure of the file goes into `error`, and the round is still taken to its end.
  Task round(std::int64_t lowest_offset, LocalError& error) {
    const std::int64_t first_block = (lowest_offset - origin_) / block_bytes_;
    divide(first_block);
    const Buffer loads{bytes_at(loads_.data(), 0).origin, loads_.size(),
                       &find_datatype(MPI_INT64_T)};
    co_await allreduce(self_.communicator, loads, loads, MPI_SUM);

    const std::int64_t load = self_.own_index >= 0 ? loads_[self_.own_index] : 0;
    if (load == 0) {
      co_await visit_aggregators();
      co_return;
    }
    const std::int64_t turn = (self_.own_index + aggregators() - first_block % aggregators());
    const Range block = offsets_of_block(first_block + turn % aggregators());
    Task serving = writing() ? write_block(block, load, error) : read_block(block, load, error);
    co_await serving;
  }

  std::size_t moved() const { return slices_->moved(); }

 private:
  // What this rank has in one block.
  struct Part {
    int aggregator;
    Range positions;
  };

  bool writing() const { return access_.direction == Direction::write; }
  std::int64_t aggregators() const { return std::ssize(self_.aggregators); }

  Range offsets_of_block(std::int64_t block) const {
    const std::int64_t first = origin_ + block * block_bytes_;
    return {std::max(first, offsets_.first), first + std::min(block_bytes_, offsets_.end - first)};
  }

  // Finds this rank's parts of the round, and how many bytes it has for each aggregator.
  void divide(std::int64_t first_block) {
    std::fill(loads_.begin(), loads_.end(), 0);
    parts_.clear();
    const View& view = access_.view();
    const Range slice = slices_ ? slices_->positions() : Range{};
    while (position_ < slice.end) {
      const std::int64_t block = (view.offset_of(position_) - origin_) / block_bytes_;
      if (block >= first_block + aggregators()) break;
      const Range part{position_,
                       view.position_at(offsets_of_block(block).end, {position_, slice.end})};
      parts_.push_back({self_.aggregators[block % aggregators()], part});
      loads_[block % aggregators()] = part.size();
      position_ = part.end;
    }
    // The ranks begin with different aggregators, so that they do not all queue at the first.
    if (parts_.empty()) return;
    std::rotate(parts_.begin(), parts_.begin() + self_.communicator.rank() % std::ssize(parts_),
                parts_.end());
  }

  Task visit_aggregators() {
    Communicator& communicator = self_.communicator;
    for (const Part& part : parts_) {
      Walker walker(access_.view(), part.positions);
      std::int64_t position = part.positions.first;
      while (position < part.positions.end) {
        const std::int64_t size = walker.next_batch(own_batch_, batch_bytes);
        const auto data = slices_->bytes_at({position, position + size}, own_room_);
        Pending reply;
        if (!writing())
          reply =
              Pending(start_receive(communicator, buffer_of(data), {part.aggregator, read_tag}));
        Pending runs(try_send(communicator, buffer_of(std::as_bytes(std::span(own_batch_))),
                              {part.aggregator, runs_tag}));
        if (writing())
          reply = Pending(try_send(communicator, buffer_of(data), {part.aggregator, written_tag}));
        co_await runs;
        const Outcome outcome = co_await reply;
        if (!writing()) {
          slices_->deliver(position, data.first(outcome.bytes));
          if (outcome.bytes < data.size())
            missing_ = std::min(missing_, position + static_cast<std::int64_t>(outcome.bytes));
        }
        position += size;
      }
    }
  }

  // Calls `serve(rank, batch, bytes)`, a task, until it has seen batches of `load` bytes in all.
  template <class Serve>
  Task serve_ranks(std::int64_t load, const Serve& serve) {
    Pending visits(launch(self_.communicator, visit_aggregators()));
    const Buffer room = buffer_of(std::as_bytes(std::span(served_batch_)));
    while (load > 0) {
      Pending receive(start_receive(self_.communicator, room, {MPI_ANY_SOURCE, runs_tag}));
      const Outcome outcome = co_await receive;
      const std::span<const Runs> batch(served_batch_.data(), outcome.bytes / sizeof(Runs));
      // The receive has failed, and the task will end with its error.
      if (batch.empty()) break;
      std::int64_t bytes = 0;
      for (const Runs& runs : batch) bytes += runs.count * runs.length;
      co_await serve(outcome.source, batch, static_cast<std::size_t>(bytes));
      load -= bytes;
    }
    co_await visits;
  }

  Task use_file(std::function<void()> job, bool blocks, LocalError& error) const {
    if (error) co_return;
    try {
      co_await IoThread::run(blocks ? self_.io_thread : nullptr, job);
    } catch (...) {
      error = current_error();
    }
  }

  Task collect_batch(int rank, std::span<const Runs> batch, std::size_t bytes) {
    Pending receive(
        start_receive(self_.communicator, bytes_at(served_data_, bytes), {rank, written_tag}));
    const Outcome outcome = co_await receive;
    if (outcome.bytes == bytes) collected_->add(batch, served_data_);
  }

  Task write_block(Range block, std::int64_t load, LocalError& error) {
    collected_->move_to(block.first);
    const auto serve = [&](auto... batch) { return collect_batch(batch...); };
    co_await serve_ranks(load, serve);
    Task flush = use_file([&] { collected_->flush(self_.storage); }, true, error);
    co_await flush;
  }

  template <class Read>
  void read_under_lock(Range block, const Read& read) const {
    std::optional<Storage::Lock> lock;
    if (self_.storage.needs_locks()) lock.emplace(self_.storage, Direction::read, block);
    read();
  }

  // The reply is short at the end of the file.
  Task answer_batch(int rank, std::span<const Runs> batch, Range block, bool loaded,
                    LocalError& error) {
    std::size_t bytes = 0;
    const auto read = [&] { bytes = sieve_.read(batch, served_data_); };
    Task reading =
        use_file([&] { loaded ? read() : read_under_lock(block, read); }, !loaded, error);
    co_await reading;
    Pending send(try_send(self_.communicator, bytes_at(served_data_, bytes), {rank, read_tag}));
    co_await send;
  }

  // A block of which the ranks want little is read batch by batch.
  Task read_block(Range block, std::int64_t load, LocalError& error) {
    constexpr int sparsest = 32;
    const bool whole = load >= block.size() / sparsest;
    if (whole) {
      Task loading =
          use_file([&] { read_under_lock(block, [&] { sieve_.load(block); }); }, true, error);
      co_await loading;
    }
    const auto serve = [&](int rank, std::span<const Runs> batch, std::size_t /*bytes*/) {
      return answer_batch(rank, batch, block, whole, error);
    };
    co_await serve_ranks(load, serve);
  }

  const Participant& self_;
  const Access& access_;
  Range offsets_;
  std::int64_t block_bytes_;
  std::int64_t origin_;              // the offset of block 0
  std::vector<std::int64_t> loads_;  // the bytes of this round, for each aggregator

  // As a rank with data.
  std::optional<Slices> slices_;
  std::int64_t position_ = 0;         // the first that is in no round yet
  std::int64_t missing_ = INT64_MAX;  // the first that lies past the end of the file
  std::vector<Part> parts_;
  std::vector<Runs> own_batch_;
  Scratch own_room_;

  // As an aggregator.
  std::vector<Runs> served_batch_;
  Scratch served_room_;
  std::byte* served_data_ = nullptr;
  std::optional<WriteBuffer> collected_;
  Sieve sieve_;
};

}  // namespace

Task access_collectively(Participant self, const Access& access, LocalError error,
                         std::uint64_t& moved) {
  Communicator& communicator = self.communicator;
  const bool brings_data = !error && uses_aggregators(access, communicator.size());
  Range offsets = brings_data ? access.view().offsets_of(access.positions) : no_range;
  co_await agree_on(communicator, error, offsets);

  std::unique_ptr<Exchange> exchange;
  try {
    const std::function<void()> alone = [&] { moved = access_independently(self.storage, access); };
    if (!brings_data && !access.positions.empty()) {
      const bool here = std::this_thread::get_id() == self.caller && is_brief(access, self.storage);
      co_await IoThread::run(here ? nullptr : self.io_thread, alone);
    }
    if (!offsets.empty()) exchange = std::make_unique<Exchange>(self, access, brings_data, offsets);
  } catch (...) {
    error = current_error();
  }
  // The agreement that finds nothing left to move is also the one that all has been written.
  for (;;) {
    Range next = no_range;
    if (!error && exchange) error = local_error_of([&] { next = exchange->next_offset(); });
    co_await agree_on(communicator, error, next);
    if (next.empty()) break;
    co_await exchange->round(next.first, error);
  }
  if (brings_data) moved = exchange->moved();
}

}  // namespace mpix::core::file
