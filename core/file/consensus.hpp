// How the ranks of a file end a step of a collective call alike: all go on, or all fail.
#pragma once

#include <functional>

#include "core/constructors/agreement.hpp"
#include "core/file/storage.hpp"

namespace mpix::core::file {

// What a rank gives that has no offsets to tell of.
inline constexpr Range no_range{INT64_MAX, INT64_MIN};

// Every rank's `range` becomes the least first and the greatest end of all. If no rank has an
// error, rank 0 calls `on_root` before the others hear of the result, and that may change the
// range. An error of any rank, or of `on_root`, is thrown on all, with its class and its cause.
// The references must outlive the task.
Task agree_on(Communicator& communicator, LocalError error, Range& range,
              const std::function<void(Range&)>* on_root = nullptr);

// The blocking form. Returns the range.
Range agree_now(Communicator& communicator, const LocalError& error, Range range = no_range,
                const std::function<void(Range&)>& on_root = {});

// The same for a call in which all ranks must give one `value`, or get MPI_ERR_NOT_SAME.
void agree_on_value(Communicator& communicator, const LocalError& error, std::int64_t value,
                    const char* name, const std::function<void()>& on_root = {});

}  // namespace mpix::core::file
