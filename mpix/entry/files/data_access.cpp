// The calls that read and write. Their names say how they position and whether they are collective,
// and their last parameter says whether they block.
#include "core/file/transfers.hpp"
#include "mpix/entry/files/on_file.hpp"
#include "mpix/entry/message_checks.hpp"

namespace mpix::entry {
namespace {

using core::FileTransfer;
using core::FileTransfers;
using core::Positioning;
using core::file::Direction;

void check_result() {}
void check_result(MPI_Status* status) { checked_status(status); }
void check_result(MPI_Request* request) { required(request, "request") = MPI_REQUEST_NULL; }

void carry_out(File& file, FileTransfer& transfer) { FileTransfers(file).begin(transfer); }
void carry_out(File& file, FileTransfer& transfer, MPI_Status* status) {
  write_status(FileTransfers(file).perform(transfer), status);
}
void carry_out(File& file, FileTransfer& transfer, MPI_Request* request) {
  const MPI_Request handle = FileTransfers(file).start(transfer).handle();
  *request = handle;
}

template <class... Result>
void access(File& file, FileTransfer transfer, const void* buffer, MPI_Count count,
            MPI_Datatype type, Result... result) {
  transfer.error = core::local_error_of([&] {
    check_result(result...);
    transfer.memory = core::checked_buffer(buffer, count, type);
  });
  carry_out(file, transfer, result...);
}

template <Direction direction, bool collective>
constexpr auto at_offset =
    [](File& file, MPI_Offset offset, const void* buffer, MPI_Count count, auto... others) {
      access(file, {direction, Positioning::explicit_offset, collective, offset}, buffer, count,
             others...);
    };

template <Direction direction, Positioning positioning, bool collective>
constexpr auto at_pointer = [](File& file, const void* buffer, MPI_Count count, auto... others) {
  access(file, {direction, positioning, collective}, buffer, count, others...);
};

template <Direction direction>
void end_split(File& file, const void* /*buffer*/, MPI_Status* status) {
  FileTransfers(file).end(direction, checked_status(status));
}

template <Direction direction>
struct Routes {
  using At = OnFile<at_offset<direction, false>>;
  using AtAll = OnFile<at_offset<direction, true>>;
  using Own = OnFile<at_pointer<direction, Positioning::own_pointer, false>>;
  using All = OnFile<at_pointer<direction, Positioning::own_pointer, true>>;
  using Shared = OnFile<at_pointer<direction, Positioning::shared_pointer, false>>;
  using Ordered = OnFile<at_pointer<direction, Positioning::shared_pointer, true>>;
  using End = OnFile<end_split<direction>>;
};

}  // namespace

#define MPIX_FILE_ACCESSES(verb)                                                          \
  MPIX_ENTRY_WITH_LARGE(File_##verb##_at, 6, Routes<Direction::verb>::At)                 \
  MPIX_ENTRY_WITH_LARGE(File_i##verb##_at, 6, Routes<Direction::verb>::At)                \
  MPIX_ENTRY_WITH_LARGE(File_##verb##_at_all, 6, Routes<Direction::verb>::AtAll)          \
  MPIX_ENTRY_WITH_LARGE(File_i##verb##_at_all, 6, Routes<Direction::verb>::AtAll)         \
  MPIX_ENTRY_WITH_LARGE(File_##verb##_at_all_begin, 5, Routes<Direction::verb>::AtAll)    \
  MPIX_ENTRY(File_##verb##_at_all_end, 3, Routes<Direction::verb>::End)                   \
  MPIX_ENTRY_WITH_LARGE(File_##verb, 5, Routes<Direction::verb>::Own)                     \
  MPIX_ENTRY_WITH_LARGE(File_i##verb, 5, Routes<Direction::verb>::Own)                    \
  MPIX_ENTRY_WITH_LARGE(File_##verb##_all, 5, Routes<Direction::verb>::All)               \
  MPIX_ENTRY_WITH_LARGE(File_i##verb##_all, 5, Routes<Direction::verb>::All)              \
  MPIX_ENTRY_WITH_LARGE(File_##verb##_all_begin, 4, Routes<Direction::verb>::All)         \
  MPIX_ENTRY(File_##verb##_all_end, 3, Routes<Direction::verb>::End)                      \
  MPIX_ENTRY_WITH_LARGE(File_##verb##_shared, 5, Routes<Direction::verb>::Shared)         \
  MPIX_ENTRY_WITH_LARGE(File_i##verb##_shared, 5, Routes<Direction::verb>::Shared)        \
  MPIX_ENTRY_WITH_LARGE(File_##verb##_ordered, 5, Routes<Direction::verb>::Ordered)       \
  MPIX_ENTRY_WITH_LARGE(File_##verb##_ordered_begin, 4, Routes<Direction::verb>::Ordered) \
  MPIX_ENTRY(File_##verb##_ordered_end, 3, Routes<Direction::verb>::End)

MPIX_FILE_ACCESSES(read)
MPIX_FILE_ACCESSES(write)

}  // namespace mpix::entry
