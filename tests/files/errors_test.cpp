// Failures, error handlers, and patterns that have broken other MPI libraries.
#include <sys/fsuid.h>
#include <sys/resource.h>

#include <csignal>

#include "tests/files/file_tools.hpp"

namespace {

using namespace tools;

thread_local int handler_calls = 0;
thread_local MPI_File handled_file = MPI_FILE_NULL;
thread_local int handled_code = MPI_SUCCESS;

void note_error(MPI_File* file, int* code, ...) {
  ++handler_calls;
  handled_file = *file;
  handled_code = *code;
}

MPI_Errhandler null_handler() { return MPI_ERRHANDLER_NULL; }
using Handler = Owned<MPI_Errhandler, null_handler, MPI_Errhandler_free>;

RANKS_TEST(FileError, ReturnsByDefaultAndCallsAHandlerOnce) {
  const TestPath path(comm);
  const File file(comm, path.name(), MPI_MODE_CREATE | MPI_MODE_WRONLY);
  EXPECT_EQ(make<Handler>(MPI_File_get_errhandler, file), MPI_ERRORS_RETURN);
  EXPECT_MPI(MPI_File_set_errhandler(file, make<Handler>(MPI_File_create_errhandler, note_error)));
  handler_calls = 0;
  int value = 0;
  MPI_File_read_at(file, 0, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
  EXPECT_EQ(handler_calls, 1);
  EXPECT_EQ(handled_file, static_cast<MPI_File>(file));
  EXPECT_MPI_ERROR(handled_code, MPI_ERR_ACCESS);
  MPI_File_call_errhandler(file, MPI_ERR_QUOTA);
  EXPECT_EQ(handler_calls, 2);
  EXPECT_EQ(handled_code, MPI_ERR_QUOTA);
}

PROCESS_TEST(FileError, GoesToTheDefaultHandlerUntilAFileHasItsOwn) {
  const TestPath path(comm);
  const auto endpoints = endpoints_of(comm, 1);
  const Handler handler = make<Handler>(MPI_File_create_errhandler, note_error);
  EXPECT_MPI(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
  handler_calls = 0;
  MPI_File missing = MPI_FILE_NULL;
  MPI_File_open(endpoints[0], path.name().c_str(), MPI_MODE_RDONLY, MPI_INFO_NULL, &missing);
  EXPECT_EQ(handler_calls, 1);
  EXPECT_EQ(handled_file, MPI_FILE_NULL);
  const File file(endpoints[0], path.name());
  EXPECT_MPI(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
  EXPECT_EQ(make<Handler>(MPI_File_get_errhandler, file), static_cast<MPI_Errhandler>(handler));
}

RANKS_TEST(FileError, RefusesWhatTheModeOrViewForbids) {
  const TestPath path(comm);
  path.fill(Ints{1});
  const File file(comm, path.name(), MPI_MODE_RDONLY);
  int value = 0;
  EXPECT_MPI_ERROR(MPI_File_write(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
  EXPECT_MPI_ERROR(MPI_File_read_at(file, -1, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_File_read_all_end(file, &value, MPI_STATUS_IGNORE), MPI_ERR_IO);
  file.view(0, MPI_INT, MPI_INT);
  EXPECT_MPI_ERROR(MPI_File_read(file, &value, 3, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_IO);
  EXPECT_EQ(ask_offset(MPI_File_get_position, file), 0);
  if (!harness::on_endpoints()) return;
  // MPICH lets the offset overflow.
  EXPECT_MPI_ERROR(MPI_File_read_at(file, INT64_MAX / 2, &value, 1, MPI_INT, MPI_STATUS_IGNORE),
                   MPI_ERR_ARG);
}

// Linux keeps the user for file access for each thread, so even root can lack a permission.
RANKS_TEST(FileError, NamesAMissingPermission, .endpoints_only = true) {
  const TestPath path(comm);
  path.fill(Ints{1});
  if (rank == 0) std::filesystem::permissions(path.name(), std::filesystem::perms::none);
  MPI_Barrier(comm);
  const uid_t nobody = 65534;
  const auto before = static_cast<uid_t>(setfsuid(nobody));
  const bool privileged = std::ifstream(path.name()).is_open();
  MPI_File file = MPI_FILE_NULL;
  const int code =
      privileged ? 0
                 : MPI_File_open(comm, path.name().c_str(), MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  setfsuid(before);
  if (privileged) GTEST_SKIP() << "this user can open any file, and cannot become another";
  EXPECT_MPI_ERROR(code, MPI_ERR_ACCESS);
  EXPECT_TRUE(mentions(code, path.name() + "': Permission denied"));
}

RANKS_TEST(FileError, AFullDiskFailsEveryForm, .endpoints_only = true) {
  const File file(comm, "/dev/full", MPI_MODE_WRONLY,
                  {{"cb_nodes", "1"}, {"cb_buffer_size", "1k"}});
  file.deal_ints(rank, size);
  EXPECT_MPI(MPI_File_set_errhandler(file, make<Handler>(MPI_File_create_errhandler, note_error)));
  const Ints data(1000);
  const auto expect_full = [&](int code) {
    EXPECT_MPI_ERROR(code, MPI_ERR_NO_SPACE);
    EXPECT_TRUE(mentions(code, "'/dev/full': No space left on device"));
    EXPECT_EQ(std::exchange(handled_file, MPI_FILE_NULL), static_cast<MPI_File>(file));
  };
  for (const auto write :
       {MPI_File_write, MPI_File_write_all, MPI_File_write_shared, MPI_File_write_ordered}) {
    expect_full(write(file, data.data(), 1000, MPI_INT, MPI_STATUS_IGNORE));
  }
  file.view(0, MPI_INT, MPI_INT);
  for (int round = 0; round < 20; ++round)
    expect_full(MPI_File_write_shared(file, data.data(), 1, MPI_INT, MPI_STATUS_IGNORE));
  file.deal_ints(rank, size);
  for (const auto start : {MPI_File_iwrite, MPI_File_iwrite_all, MPI_File_iwrite_shared}) {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_MPI(start(file, data.data(), 1000, MPI_INT, &request));
    expect_full(MPI_Wait(&request, MPI_STATUS_IGNORE));
  }
  EXPECT_MPI(MPI_File_write_all_begin(file, data.data(), 1000, MPI_INT));
  expect_full(MPI_File_write_all_end(file, data.data(), MPI_STATUS_IGNORE));
}

// The system takes the bytes up to the limit, and refuses the rest in a second call.
PROCESS_TEST(FileError, AShortWriteIsNoSuccess) {
  const TestPath path(comm);
  const auto endpoints = endpoints_of(comm, 1);
  const File file(endpoints[0], path.name());
  const rlim_t most = 1 << 28;
  const Ints data(2);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit limited{most, before.rlim_max};
  const auto action = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &limited);
  const int code = MPI_File_write_at_all(file, rank == 1 ? most - 4 : 0, data.data(), 2, MPI_INT,
                                         MPI_STATUS_IGNORE);
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, action);
  EXPECT_MPI_ERROR(code, MPI_ERR_IO);
  EXPECT_TRUE(mentions(code, "byte 268435456 of '" + path.name() + "': File too large"));
}

// MPICH leaves the other ranks waiting.
RANKS_TEST(FileHazard, AllRanksReturnWhenOneHasABadArgument, .least_ranks = 2,
           .endpoints_only = true) {
  const TestPath path(comm);
  const File file(comm, path.name());
  file.deal_ints(rank, size);
  Ints data = sequence(4 * size, rank, size);
  const int count = rank == 1 ? -1 : 4;
  for (const auto write : {MPI_File_write_all, MPI_File_write_ordered})
    EXPECT_MPI_ERROR(write(file, data.data(), count, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_COUNT);
  EXPECT_MPI_ERROR(
      MPI_File_read_at_all(file, rank == 1 ? -1 : 0, data.data(), 4, MPI_INT, MPI_STATUS_IGNORE),
      MPI_ERR_ARG);
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = MPI_File_iwrite_all(file, data.data(), count, MPI_INT, &request);
  EXPECT_MPI_ERROR(rank == 1 ? code : MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_COUNT);
  EXPECT_MPI_ERROR(MPI_File_set_view(file, count, MPI_INT, MPI_INT, "native", MPI_INFO_NULL),
                   MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_File_set_size(file, count), MPI_ERR_ARG);
  EXPECT_EQ(path.contents(), Ints{});
  EXPECT_MPI(MPI_File_write_at_all(file, 0, data.data(), 4, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_EQ(path.contents(), sequence(4 * size));
}

// Nothing is mapped at the start of a process's memory, so the aggregator's read fails.
RANKS_TEST(FileHazard, AllRanksReturnWhenAnAggregatorCannotRead, .least_ranks = 2,
           .endpoints_only = true) {
  const File file(comm, "/proc/self/mem", MPI_MODE_RDONLY, {{"cb_nodes", "1"}});
  file.deal_ints(rank, size);
  Ints data(8);
  const int code = MPI_File_read_all(file, data.data(), 8, MPI_INT, MPI_STATUS_IGNORE);
  EXPECT_MPI_ERROR(code, MPI_ERR_IO);
  EXPECT_TRUE(mentions(code, "Input/output error"));
}

// MPICH counts what was asked for.
RANKS_TEST(FileHazard, AReadPastTheEndCountsWhatExists, .endpoints_only = true) {
  const TestPath path(comm);
  const int existing = 300 * size + size / 2;
  path.fill(sequence(existing));
  for (const Hints& hints :
       {Hints{}, Hints{{"cb_buffer_size", "100"}, {"ind_rd_buffer_size", "70"}},
        Hints{{"romio_cb_read", "disable"}, {"romio_ds_read", "disable"}}}) {
    const File file(comm, path.name(), MPI_MODE_RDONLY, hints);
    file.deal_ints(rank, size);
    for (const auto read : {MPI_File_read_at, MPI_File_read_at_all}) {
      for (const int offset : {0, 299, 400}) {
        Ints expected = sequence(existing, offset * size + rank, size);
        Ints data(500, -1);
        MPI_Status status;
        EXPECT_MPI(read(file, offset, data.data(), 500, MPI_INT, &status));
        EXPECT_EQ(count_in(status), std::ssize(expected));
        expected.resize(500, -1);
        EXPECT_TRUE(data == expected);
      }
    }
  }
}

RANKS_TEST(FileHazard, AContiguousReadPastTheEndIsShort) {
  const TestPath path(comm);
  path.fill(Ints{1, 2, 3});
  const File file(comm, path.name(), MPI_MODE_RDONLY);
  Ints data(4, -1);
  MPI_Status status;
  EXPECT_MPI(MPI_File_read_at(file, int_bytes, data.data(), 4, MPI_INT, &status));
  EXPECT_EQ(count_in(status), 2);
  EXPECT_EQ(data, (Ints{2, 3, -1, -1}));
}

// MPICH divides by zero.
RANKS_TEST(FileHazard, AnEmptyViewHasOffsets, .endpoints_only = true) {
  const TestPath path(comm);
  const File file(comm, path.name());
  const Type nothing = make_type(MPI_Type_vector, 0, 1, 2, MPI_INT);
  file.view(8, MPI_INT, rank == 0 ? nothing : MPI_INT);
  EXPECT_EQ(ask_offset(MPI_File_get_byte_offset, file, 0), 8);
  EXPECT_MPI(MPI_File_seek(file, 0, MPI_SEEK_END));
  MPI_Status status;
  EXPECT_MPI(MPI_File_write_at_all(file, rank, &rank, 1, MPI_INT, &status));
  EXPECT_EQ(count_in(status), rank == 0 ? 0 : 1);
}

// The ranks write at once, and each would undo the others' work if it wrote the gaps of its view.
// MPICH's collective write does so.
RANKS_TEST(FileHazard, AWriteLeavesTheGapsOfItsViewAlone, .least_ranks = 3,
           .endpoints_only = true) {
  const TestPath path(comm);
  const Comm writers = make<Comm>(MPI_Comm_split, comm, rank == 0 ? 0 : 1, 0);
  const int count = 200;
  const File file(writers, path.name());
  file.deal_ints(rank, size);
  for (int round = 0; round < harness::rounds(40); ++round) {
    const Ints own(count, round);
    EXPECT_MPI((rank == 0 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, own.data(), count,
                                                                       MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_TRUE(path.contents() == Ints(std::size_t{count} * size, round));
  }
}

}  // namespace
