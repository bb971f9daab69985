// One allreduce, and a broadcast each for rank 0's result and for the text of an error.
#include "core/file/consensus.hpp"

#include <array>
#include <climits>

#include "core/collectives/collectives.hpp"

namespace mpix::core::file {
namespace {

// Three numbers, of which the greatest win.
class Ballot {
 public:
  Ballot(int rank, const LocalError& error, Range range) : numbers_{~range.first, range.end, 0} {
    if (error)
      numbers_[2] = std::int64_t{Verdict::of(rank, error).error_class} << 32 | (INT_MAX - rank);
  }

  Buffer buffer() {
    return {span_of(numbers_).data(), numbers_.size(), &find_datatype(MPI_INT64_T)};
  }
  Range range() const { return {~numbers_[0], numbers_[1]}; }
  int error_class() const { return static_cast<int>(numbers_[2] >> 32); }
  int failed_rank() const { return INT_MAX - static_cast<int>(numbers_[2] & INT_MAX); }

 private:
  std::array<std::int64_t, 3> numbers_;
};

}  // namespace

Task agree_on(Communicator& communicator, LocalError error, Range& range,
              const std::function<void(Range&)>* on_root) {
  Ballot ballot(communicator.rank(), error, range);
  const Buffer numbers = ballot.buffer();
  co_await allreduce(communicator, numbers, numbers, MPI_MAX);
  range = ballot.range();
  if (on_root != nullptr && ballot.error_class() == MPI_SUCCESS) {
    if (communicator.rank() == 0) {
      error = local_error_of([&] { (*on_root)(range); });
      ballot = Ballot(0, error, range);
    }
    co_await broadcast(communicator, numbers, 0);
    range = ballot.range();
  }
  if (ballot.error_class() == MPI_SUCCESS) co_return;

  std::array<char, MPI_MAX_ERROR_STRING> cause{};
  if (error) std::string_view(error->what()).copy(cause.data(), cause.size() - 1);
  co_await broadcast(communicator, bytes_at(cause.data(), cause.size()), ballot.failed_rank());
  if (error) throw Error(*error);
  fail(ballot.error_class(), "on rank {}: {}", ballot.failed_rank(), cause.data());
}

Range agree_now(Communicator& communicator, const LocalError& error, Range range,
                const std::function<void(Range&)>& on_root) {
  run(communicator, agree_on(communicator, error, range, on_root ? &on_root : nullptr));
  return range;
}

void agree_on_value(Communicator& communicator, const LocalError& error, std::int64_t value,
                    const char* name, const std::function<void()>& on_root) {
  agree_now(communicator, error, {value, value}, [&](const Range& given) {
    if (given.first != given.end) {
      fail(MPI_ERR_NOT_SAME, "all ranks must give the same {}, but they give {} and {}", name,
           given.first, given.end);
    }
    if (on_root) on_root();
  });
}

}  // namespace mpix::core::file
