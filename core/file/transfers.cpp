// Finds where an access goes, and drives it as a blocking call or as a task.
#include "core/file/transfers.hpp"

#include "core/collectives/collectives.hpp"
#include "core/file/consensus.hpp"

namespace mpix::core {

using namespace file;

// These two lie in the frame of a task, and are its last use of the file. A task's first step runs
// within the call that starts it, so the tickets are in the order of the calls.
class FileTransfers::Turn {
 public:
  explicit Turn(File& file) : file_(file), ticket_(file.tickets_++) {}
  ~Turn() {
    const WakeSource next = WakeSource::event(&file_.served_, ticket_ + 1);
    Endpoint& endpoint = file_.communicator().endpoint();
    const Endpoint::Guard guard(endpoint.lock());
    file_.served_ = ticket_ + 1;
    endpoint.scheduler().wake(next);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  auto arrival() const {
    return until([this] { return file_.served_ == ticket_; },
                 WakeSource::event(&file_.served_, ticket_));
  }

 private:
  File& file_;
  std::uint64_t ticket_;
};

class FileTransfers::UnderWay {
 public:
  explicit UnderWay(File& file) : count_(file.independent_under_way_) { ++count_; }
  ~UnderWay() { --count_; }
  UnderWay(const UnderWay&) = delete;
  UnderWay& operator=(const UnderWay&) = delete;

 private:
  std::atomic<int>& count_;
};

// Throws if the file or its view does not allow the transfer.
std::int64_t FileTransfers::bytes_in_file(const FileTransfer& transfer, const View& view) const {
  file_.require_access(transfer.direction);
  if (transfer.positioning != Positioning::shared_pointer) file_.require_random_access();
  const auto bytes = static_cast<std::int64_t>(view.representation() == Representation::external32
                                                   ? Converter(transfer.memory).file_bytes()
                                                   : transfer.memory.bytes());
  if (bytes % view.etype_bytes() != 0) {
    fail(MPI_ERR_IO, "the {} bytes of the access are no whole number of etypes of {} bytes", bytes,
         view.etype_bytes());
  }
  // Like ROMIO, let a view that has no bytes move none.
  return view.empty() ? 0 : bytes;
}

// Rank 0 moves the shared pointer past the data of all. Throws on all ranks if any has an error.
std::int64_t FileTransfers::offset_in_order(std::int64_t etypes, const LocalError& error) {
  file_.finish_collective();
  Communicator& communicator = file_.communicator();
  std::int64_t up_to_own = 0;
  const Datatype& type = find_datatype(MPI_INT64_T);
  const auto one = [&](std::int64_t& value) { return Buffer{span_of(value).data(), 1, &type}; };
  core::perform(communicator,
                {Collective::scan, one(etypes), one(up_to_own), 0, Reduction(MPI_SUM, type)});
  const Range all = agree_now(communicator, error, {0, up_to_own}, [&](Range& sums) {
    sums.first = file_.shared_pointer_->fetch_add(sums.end);
  });
  return all.first + up_to_own - etypes;
}

// Moves the file pointer, by all that was asked for even if the file ends earlier. After an error,
// which goes into the transfer, the access is empty.
Access FileTransfers::place(FileTransfer& transfer) {
  Access access{transfer.direction, no_buffer(), {}, file_.modes()};
  const View& view = access.view();
  const auto attempt = [&](auto step) {
    if (!transfer.error) transfer.error = local_error_of(step);
  };
  std::int64_t bytes = 0;
  attempt([&] { bytes = bytes_in_file(transfer, view); });
  const std::int64_t etypes = bytes / view.etype_bytes();
  const bool ordered = transfer.collective && transfer.positioning == Positioning::shared_pointer;
  if (ordered) transfer.offset = offset_in_order(etypes, transfer.error);

  attempt([&] {
    if (transfer.positioning == Positioning::own_pointer) {
      const std::lock_guard lock(file_.mutex_);
      access.positions = view.positions(file_.own_pointer_, bytes);
      file_.own_pointer_ += etypes;
    } else if (transfer.positioning == Positioning::explicit_offset || ordered) {
      access.positions = view.positions(transfer.offset, bytes);
    } else if (etypes > 0) {
      access.positions = view.positions(file_.shared_pointer_->fetch_add(etypes), bytes);
    }
    access.memory = transfer.memory;
  });
  if (transfer.error && !transfer.collective) throw Error(*transfer.error);
  return access;
}

// False, with nothing done, unless it is a small independent write at the shared pointer.
bool FileTransfers::append_briefly(const FileTransfer& transfer) {
  if (transfer.positioning != Positioning::shared_pointer || transfer.collective ||
      transfer.direction != Direction::write || transfer.error) {
    return false;
  }
  const Modes modes = file_.modes();
  if (!AppendQueue::takes(transfer.memory, modes, file_.storage())) return false;
  bytes_in_file(transfer, *modes.view);
  file_.appends_->append(transfer.memory, *modes.view, file_.communicator().endpoint(),
                         *file_.shared_pointer_, file_.storage());
  return true;
}

Outcome FileTransfers::perform(FileTransfer& transfer) {
  if (append_briefly(transfer)) return {.bytes = transfer.memory.bytes()};
  const Access access = place(transfer);
  Outcome outcome;
  if (!transfer.collective) {
    outcome.bytes = access_independently(file_.storage(), access);
    return outcome;
  }
  file_.finish_collective();
  run(file_.communicator(),
      access_collectively(participant(file_, nullptr), access, transfer.error, outcome.bytes));
  return outcome;
}

Task FileTransfers::independently(File& file, Access access, bool at_once, Outcome& outcome) {
  const UnderWay under_way(file);
  const HeldType held(*access.memory.type);
  const std::function<void()> job = [&] {
    outcome.bytes = access_independently(file.storage(), access);
  };
  co_await IoThread::run(at_once ? nullptr : &file.io_thread_, job);
}

Task FileTransfers::collectively(File& file, Access access, LocalError error, Outcome& outcome) {
  const Turn turn(file);
  const HeldType held(*access.memory.type);
  const Participant self = participant(file, &file.io_thread_);
  co_await turn.arrival();
  co_await access_collectively(self, access, error, outcome.bytes);
}

Participant FileTransfers::participant(const File& file, IoThread* io_thread) {
  return {file.communicator(), file.storage(), *file.aggregators_, file.index_among_aggregators_,
          io_thread};
}

Request& FileTransfers::start(FileTransfer& transfer) {
  if (transfer.collective && !transfer.error)
    transfer.error = local_error_of([&] { file_.io_thread_.start(); });
  const Access access = place(transfer);
  if (!transfer.collective) {
    const bool at_once = is_brief(access, file_.storage());
    if (!at_once) file_.io_thread_.start();
    return launch(file_.communicator(), Request::Kind::compound,
                  [&](Outcome& outcome) { return independently(file_, access, at_once, outcome); });
  }
  Request& request = launch(file_.communicator(), Request::Kind::collective, [&](Outcome& outcome) {
    return collectively(file_, access, transfer.error, outcome);
  });
  if (!transfer.error) return request;
  // The task goes on without a handle, to tell the other ranks.
  detach(request);
  throw Error(*transfer.error);
}

void FileTransfers::begin(FileTransfer& transfer) {
  if (file_.split_access_ != nullptr)
    transfer.error.emplace(MPI_ERR_IO,
                           "the file's last split collective access has not been ended");
  file_.split_access_ = &start(transfer);
  file_.split_direction_ = transfer.direction;
}

void FileTransfers::end(Direction direction, MPI_Status* status) {
  if (file_.split_access_ == nullptr || file_.split_direction_ != direction) {
    fail(MPI_ERR_IO, "no split collective {} has been begun on the file",
         direction == Direction::read ? "read" : "write");
  }
  Request& request = *std::exchange(file_.split_access_, nullptr);
  wait(request);
  finish(request, status);
}

}  // namespace mpix::core
