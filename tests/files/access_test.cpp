// Reads and writes in every form, the two file pointers, and atomic mode.
#include <algorithm>
#include <functional>

#include "tests/files/file_tools.hpp"

namespace {

using namespace tools;

// One call, or pair of calls, that moves `count` ints. Only some take the offset.
using Form = std::function<int(MPI_File, MPI_Offset, int*, int, MPI_Status*)>;

template <class Call>
Form blocking(Call call) {
  return [call](MPI_File file, MPI_Offset offset, int* data, int count, MPI_Status* status) {
    return call(file, offset, data, count, MPI_INT, status);
  };
}

template <class Call>
Form nonblocking(Call call) {
  return [call](MPI_File file, MPI_Offset offset, int* data, int count, MPI_Status* status) {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_MPI(call(file, offset, data, count, MPI_INT, &request));
    return MPI_Wait(&request, status);
  };
}

template <class Begin, class End>
Form split(Begin begin, End end) {
  return [begin, end](MPI_File file, MPI_Offset offset, int* data, int count, MPI_Status* status) {
    EXPECT_MPI(begin(file, offset, data, count, MPI_INT));
    return end(file, data, status);
  };
}

template <class Call>
auto no_offset(Call call) {
  return [call](MPI_File file, MPI_Offset /*offset*/, auto... others) {
    return call(file, others...);
  };
}

enum class Pointer { none, own, shared, ordered };

#define FORMS(verb, large)                                                                         \
  {Pointer::none, blocking(MPI_File_##verb##_at##large)},                                          \
      {Pointer::none, blocking(MPI_File_##verb##_at_all##large)},                                  \
      {Pointer::none, nonblocking(MPI_File_i##verb##_at##large)},                                  \
      {Pointer::none, nonblocking(MPI_File_i##verb##_at_all##large)},                              \
      {Pointer::none, split(MPI_File_##verb##_at_all_begin##large, MPI_File_##verb##_at_all_end)}, \
      {Pointer::own, blocking(no_offset(MPI_File_##verb##large))},                                 \
      {Pointer::own, blocking(no_offset(MPI_File_##verb##_all##large))},                           \
      {Pointer::own, nonblocking(no_offset(MPI_File_i##verb##large))},                             \
      {Pointer::own, nonblocking(no_offset(MPI_File_i##verb##_all##large))},                       \
      {Pointer::own,                                                                               \
       split(no_offset(MPI_File_##verb##_all_begin##large), MPI_File_##verb##_all_end)},           \
      {Pointer::shared, blocking(no_offset(MPI_File_##verb##_shared##large))},                     \
      {Pointer::shared, nonblocking(no_offset(MPI_File_i##verb##_shared##large))},                 \
      {Pointer::ordered, blocking(no_offset(MPI_File_##verb##_ordered##large))}, {                 \
    Pointer::ordered,                                                                              \
        split(no_offset(MPI_File_##verb##_ordered_begin##large), MPI_File_##verb##_ordered_end)    \
  }

using Forms = std::vector<std::pair<Pointer, Form>>;
#if MPI_VERSION >= 4
Forms writes() { return {FORMS(write, ), FORMS(write, _c)}; }
Forms reads() { return {FORMS(read, ), FORMS(read, _c)}; }
#else
Forms writes() { return {FORMS(write, )}; }
Forms reads() { return {FORMS(read, )}; }
#endif

// In a file that counts up from 0, each form moves the next `count` ints of every rank.
void use_each_form(MPI_Comm comm, const File& file, const Forms& forms, bool writing, int count) {
  const int rank = ask(MPI_Comm_rank, comm);
  const int size = ask(MPI_Comm_size, comm);
  int first = 0;
  for (const auto& [pointer, form] : forms) {
    SCOPED_TRACE(testing::Message() << "form " << first / count / size);
    const bool shared = pointer == Pointer::shared || pointer == Pointer::ordered;
    const int end = first + count * size;
    const Ints expected = shared ? sequence(first + count * (rank + 1), first + count * rank)
                                 : sequence(end, first + rank, size);
    if (shared) {
      file.view(0, MPI_INT, MPI_INT);
      EXPECT_MPI(MPI_File_seek_shared(file, first, MPI_SEEK_SET));
    } else {
      file.deal_ints(rank, size);
      if (pointer == Pointer::own) EXPECT_MPI(MPI_File_seek(file, first / size, MPI_SEEK_SET));
    }
    Ints data = writing ? expected : Ints(count, -1);
    MPI_Status status;
    const bool in_turns = pointer == Pointer::shared;
    if (in_turns && rank > 0) MPI_Recv(nullptr, 0, MPI_INT, rank - 1, 0, comm, MPI_STATUS_IGNORE);
    EXPECT_MPI(form(file, first / size, data.data(), count, &status));
    if (in_turns && rank < size - 1) MPI_Send(nullptr, 0, MPI_INT, rank + 1, 0, comm);
    MPI_Barrier(comm);
    EXPECT_TRUE(data == expected);
    // MPICH 4.0.2 leaves the status of some nonblocking and split forms empty.
    if (harness::on_endpoints()) EXPECT_EQ(count_in(status), count);
    EXPECT_EQ(ask_offset(MPI_File_get_position, file), pointer == Pointer::own ? end / size : 0);
    EXPECT_EQ(ask_offset(MPI_File_get_position_shared, file), shared ? end : 0);
    MPI_Barrier(comm);
    first = end;
  }
}

RANKS_TEST(Access, WorksInEveryForm) {
  const TestPath path(comm);
  const File file(comm, path.name(), create_mode, {{"cb_buffer_size", "512"}});
  const int count = 150;
  use_each_form(comm, file, writes(), true, count);
  EXPECT_TRUE(path.contents() == sequence(count * size * static_cast<int>(writes().size())));
  use_each_form(comm, file, reads(), false, count);
}

RANKS_TEST(Access, MovesNothingForACountOfZero) {
  const TestPath path(comm);
  const File file(comm, path.name());
  file.deal_ints(rank, size);
  for (const Forms& forms : {writes(), reads()}) {
    for (const auto& [pointer, form] : forms) {
      MPI_Status status;
      EXPECT_MPI(form(file, 7, nullptr, 0, &status));
      if (harness::on_endpoints()) EXPECT_EQ(count_in(status), 0);
    }
  }
  EXPECT_EQ(path.contents(), Ints{});
}

RANKS_TEST(Access, KeepsManyRequestsUnderWay) {
  const TestPath path(comm);
  const File file(comm, path.name());
  file.deal_ints(rank, size);
  const int accesses = 12;
  const int count = 300;
  const Ints own = sequence(accesses * count * size, rank, size);
  std::vector<MPI_Request> requests(accesses);
  for (int index = 0; index < accesses; ++index) {
    // The type may go while its access is under way.
    const Type type = make_type(MPI_Type_contiguous, count, MPI_INT);
    // MPICH 4.0.2 mixes up the messages of collective accesses that overlap in time.
    const bool collective = harness::on_endpoints() && index % 3 != 0;
    EXPECT_MPI((collective ? MPI_File_iwrite_all : MPI_File_iwrite)(
        file, &own[index * std::size_t{count}], 1, type, &requests[index]));
  }
  EXPECT_MPI(MPI_File_write_all(file, nullptr, 0, MPI_INT, MPI_STATUS_IGNORE));
  std::reverse(requests.begin(), requests.end());
  for (MPI_Request& request : requests) EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_TRUE(path.contents() == sequence(accesses * count * size));
}

// Rank 0 starts first and must not wait for the others. Then it never calls MPI until they are
// done.
RANKS_TEST(Access, NonblockingCollectivesAreLocalAndNeedNoCalls, .least_ranks = 2,
           .endpoints_only = true) {
  const TestPath path(comm);
  const File file(comm, path.name());
  file.deal_ints(rank, size);
  const Ints own = sequence(1000 * size, rank, size);
  const std::string signal = path.folder() + "/done";
  if (rank > 0) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_MPI(MPI_File_iwrite_all(file, own.data(), 1000, MPI_INT, &request));
  if (rank == 0) {
    Ints read(2);
    MPI_Request independent = MPI_REQUEST_NULL;
    EXPECT_MPI(MPI_File_iread_at(file, 5000, read.data(), 2, MPI_INT, &independent));
    EXPECT_MPI(MPI_Wait(&independent, MPI_STATUS_IGNORE));
    for (int other = 1; other < size; ++other) MPI_Send(nullptr, 0, MPI_INT, other, 0, comm);
    while (!std::filesystem::exists(signal)) usleep(1000);
  }
  EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  if (rank == 1) std::ofstream(signal).put('x');
  EXPECT_TRUE(path.contents() == sequence(1000 * size));
}

RANKS_TEST(Access, CloseCompletesAFreedRequest, .endpoints_only = true) {
  const TestPath path(comm);
  const int count = 100000;
  const Ints own = sequence(count * (rank + 1), count * rank);
  {
    const File file(comm, path.name());
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_MPI(MPI_File_iwrite_at(file, own[0] * int_bytes, own.data(), count, MPI_INT, &request));
    EXPECT_MPI(MPI_Request_free(&request));
  }
  EXPECT_TRUE(path.contents() == sequence(count * size));
}

RANKS_TEST(Pointer, SeeksInEtypesOfTheView) {
  const TestPath path(comm);
  path.fill(sequence(12));
  const File file(comm, path.name());
  // It sees ints 1 2, 6 7, 11 12, and so on.
  file.view(int_bytes, MPI_INT,
            make_type(MPI_Type_create_resized, make_type(MPI_Type_contiguous, 2, MPI_INT), 0,
                      5 * int_bytes));
  EXPECT_EQ(ask_offset(MPI_File_get_byte_offset, file, 3), 7 * int_bytes);
  EXPECT_MPI(MPI_File_seek(file, -2, MPI_SEEK_END));
  EXPECT_EQ(ask_offset(MPI_File_get_position, file), 3);
  EXPECT_MPI(MPI_File_seek(file, -1, MPI_SEEK_CUR));
  Ints read(3);
  EXPECT_MPI(MPI_File_read(file, read.data(), 3, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_EQ(read, (Ints{6, 7, 11}));
  EXPECT_MPI_ERROR(MPI_File_seek(file, -6, MPI_SEEK_CUR), MPI_ERR_ARG);
  EXPECT_EQ(ask_offset(MPI_File_get_position, file), 5);
  EXPECT_MPI(MPI_File_seek_shared(file, -1, MPI_SEEK_END));
  EXPECT_MPI(MPI_File_seek_shared(file, -1, MPI_SEEK_CUR));
  EXPECT_EQ(ask_offset(MPI_File_get_position_shared, file), 3);
}

RANKS_TEST(Pointer, TheSharedOneGivesEachRecordItsOwnPlace) {
  const TestPath path(comm);
  const File file(comm, path.name());
  const int records = harness::rounds(200);
  for (int record = rank; record < records * size; record += size)
    EXPECT_MPI(MPI_File_write_shared(file, &record, 1, MPI_INT, MPI_STATUS_IGNORE));
  Ints written = path.contents();
  std::sort(written.begin(), written.end());
  EXPECT_TRUE(written == sequence(records * size));
}

RANKS_TEST(Pointer, OrderedAccessesMayDifferInSize) {
  const TestPath path(comm);
  const File file(comm, path.name());
  const int total = size * (size - 1) / 2;
  for (const int first : {0, total}) {
    const Ints own = sequence(first + rank * (rank + 1) / 2, first + rank * (rank - 1) / 2);
    EXPECT_MPI(MPI_File_write_ordered(file, own.data(), rank, MPI_INT, MPI_STATUS_IGNORE));
  }
  EXPECT_EQ(path.contents(), sequence(2 * total));
}

RANKS_TEST(Pointer, ASequentialFileTakesItsViewFromTheSharedOne) {
  const TestPath path(comm);
  const File file(comm, path.name(), MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
  for (const int value : {rank, size + rank}) {
    file.view(MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT);
    EXPECT_MPI(MPI_File_write_ordered(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
  }
  EXPECT_MPI_ERROR(MPI_File_write_at(file, 0, &rank, 1, MPI_INT, MPI_STATUS_IGNORE),
                   MPI_ERR_UNSUPPORTED_OPERATION);
  EXPECT_EQ(path.contents(), sequence(2 * size));
}

RANKS_TEST(Pointer, ThreadsOfOneRankShareTheOwnOne, .endpoints_only = true) {
  const TestPath path(comm);
  const File file(comm, path.name());
  file.deal_ints(rank, size);
  harness::on_threads(3, [&](int /*index*/) {
    for (int round = 0; round < 50; ++round)
      EXPECT_MPI(MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
  });
  const Ints written = path.contents();
  EXPECT_EQ(std::count(written.begin(), written.end(), rank), 150);
  EXPECT_EQ(std::ssize(written), 150 * size);
}

// An access of many runs takes many system calls, so without a lock the ranks would mix.
RANKS_TEST(Atomic, ReadsSeeAllOfAWriteOrNone, .least_ranks = 2) {
  const TestPath path(comm);
  const int count = 400;
  path.fill(Ints(2 * std::size_t{count}));
  const File file(comm, path.name(), create_mode, {{"romio_ds_read", "disable"}});
  file.deal_ints(0, 2);
  EXPECT_EQ(ask(MPI_File_get_atomicity, file), 0);
  EXPECT_MPI(MPI_File_set_atomicity(file, 1));
  EXPECT_EQ(ask(MPI_File_get_atomicity, file), 1);
  for (int round = 0; round < harness::rounds(30); ++round) {
    Ints data(count, round * size + rank);
    EXPECT_MPI((round % 4 == 3 ? MPI_File_write_at_all : MPI_File_write_at)(
        file, 0, data.data(), count, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_MPI(MPI_File_read_at(file, 0, data.data(), count, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_EQ(std::count(data.begin(), data.end(), data[0]), count);
  }
}

}  // namespace
