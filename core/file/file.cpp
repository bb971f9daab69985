// The calls on an open file that move no data.
#include "core/file/file.hpp"

#include "core/collectives/collectives.hpp"
#include "core/file/consensus.hpp"

namespace mpix::core {

using namespace file;

Modes File::modes() const {
  const std::lock_guard lock(mutex_);
  return modes_;
}

void File::require_access(Direction direction) const {
  if (direction == Direction::write && has_mode(MPI_MODE_RDONLY))
    fail(MPI_ERR_READ_ONLY, "the file was opened with MPI_MODE_RDONLY");
  if (direction == Direction::read && has_mode(MPI_MODE_WRONLY))
    fail(MPI_ERR_ACCESS, "the file was opened with MPI_MODE_WRONLY");
}

void File::require_random_access() const {
  if (has_mode(MPI_MODE_SEQUENTIAL)) {
    fail(MPI_ERR_UNSUPPORTED_OPERATION,
         "a file that was opened with MPI_MODE_SEQUENTIAL allows only reads and writes at the "
         "shared file pointer");
  }
}

void File::finish_independent() const {
  wait_until(communicator().endpoint(), [&] { return independent_under_way_ == 0; });
}

void File::finish_collective() const {
  wait_until(communicator().endpoint(), [&] { return served_ == tickets_; });
}

void File::finish_all() const {
  finish_independent();
  finish_collective();
}

// Ranks that disagreed on a hint would cut the file into different blocks.
Hints File::hints_of_root(const HintValues& values, bool opening) const {
  Hints hints = modes().hints;
  hints.update(values, opening);
  run(communicator(), broadcast(communicator(), bytes_at(&hints, sizeof hints), 0));
  return hints;
}

void File::set_view(std::shared_ptr<View> view, bool at_shared_pointer, const HintValues& hints,
                    const LocalError& error) {
  finish_all();
  const Range current = agree_now(communicator(), error, no_range, [&](Range& result) {
    if (has_mode(MPI_MODE_SEQUENTIAL)) {
      const auto old = modes().view;
      result.first = old->offset_of(old->positions(shared_pointer(), 0).first);
    }
    shared_pointer_->store(0);
  });
  if (at_shared_pointer) view->displacement = current.first;
  const Hints agreed = hints_of_root(hints, false);
  const std::lock_guard lock(mutex_);
  modes_.view = std::move(view);
  modes_.hints = agreed;
  own_pointer_ = 0;
}

void File::set_hints(const HintValues& hints, const LocalError& error) {
  finish_collective();
  agree_now(communicator(), error);
  const Hints agreed = hints_of_root(hints, false);
  const std::lock_guard lock(mutex_);
  modes_.hints = agreed;
}

void File::set_atomic(bool atomic) {
  finish_collective();
  agree_on_value(communicator(), {}, atomic ? 1 : 0, "flag");
  const std::lock_guard lock(mutex_);
  modes_.atomic = atomic;
}

void File::change_size(std::int64_t bytes, void (Storage::*change)(std::int64_t) const) {
  finish_all();
  const LocalError error = local_error_of([&] {
    if (bytes < 0) fail(MPI_ERR_ARG, "the size is negative ({})", bytes);
    require_access(Direction::write);
    require_random_access();
  });
  agree_on_value(communicator(), error, bytes, "size", [&] { (storage().*change)(bytes); });
}

void File::set_size(std::int64_t bytes) { change_size(bytes, &Storage::resize); }

void File::preallocate(std::int64_t bytes) { change_size(bytes, &Storage::preallocate); }

// A rank's bytes may have been written by an aggregator, so it needs the others' success too.
void File::sync() {
  finish_all();
  agree_now(communicator(), local_error_of([&] { storage().sync(); }));
}

std::int64_t File::own_pointer() const {
  require_random_access();
  const std::lock_guard lock(mutex_);
  return own_pointer_;
}

std::int64_t File::target_of_seek(std::int64_t offset, int whence, std::int64_t pointer,
                                  const View& view) const {
  require_random_access();
  if (whence == MPI_SEEK_SET) {
    pointer = 0;
  } else if (whence == MPI_SEEK_END) {
    pointer = view.etypes_before(storage().size());
  } else if (whence != MPI_SEEK_CUR) {
    fail(MPI_ERR_ARG, "whence is {}, and not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END", whence);
  }
  std::int64_t target = 0;
  if (__builtin_add_overflow(pointer, offset, &target) || target < 0)
    fail(MPI_ERR_ARG, "an offset of {} from position {} leads out of the view", offset, pointer);
  return target;
}

void File::seek(std::int64_t offset, int whence) {
  const std::lock_guard lock(mutex_);
  own_pointer_ = target_of_seek(offset, whence, own_pointer_, *modes_.view);
}

void File::seek_shared(std::int64_t offset, int whence) {
  finish_collective();
  agree_on_value(communicator(), {}, whence, "whence");
  agree_on_value(communicator(), {}, offset, "offset", [&] {
    shared_pointer_->store(target_of_seek(offset, whence, shared_pointer(), *modes().view));
  });
}

}  // namespace mpix::core
