// A window's group, name, hints, attributes and error handler, and the errors that it raises.
#include <unistd.h>

#include "tests/behaviour/windows.hpp"

namespace {

using namespace windows;

template <class Value>
Value* attribute(MPI_Win window, int keyval) {
  Value* value = nullptr;
  return ask(MPI_Win_get_attr, window, keyval, &value) != 0 ? value : nullptr;
}

RANKS_TEST(WindowObjects, DescribeThemselves) {
  for (const int flavor : flavors) {
    const Window<int> window(comm, flavor, 8);
    const bool dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC;
    EXPECT_EQ(attribute<int>(window, MPI_WIN_BASE), dynamic ? nullptr : window.memory.data());
    EXPECT_EQ(*attribute<MPI_Aint>(window, MPI_WIN_SIZE), dynamic ? 0 : 32);
    EXPECT_EQ(*attribute<int>(window, MPI_WIN_DISP_UNIT), dynamic ? 1 : 4);
    EXPECT_EQ(*attribute<int>(window, MPI_WIN_CREATE_FLAVOR), flavor);
    EXPECT_EQ(*attribute<int>(window, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    const Group group = make<Group>(MPI_Win_get_group, window);
    EXPECT_EQ(ask(MPI_Group_compare, group, group_of(comm)), MPI_IDENT);

    std::array<char, MPI_MAX_OBJECT_NAME> name{'?'};
    EXPECT_EQ(ask(MPI_Win_get_name, window, name.data()), 0);
    ASSERT_MPI(MPI_Win_set_name(window, "table"));
    EXPECT_EQ(ask(MPI_Win_get_name, window, name.data()), 5);
    EXPECT_STREQ(name.data(), "table");

    const auto ordering = [&] {
      return value_of(make<Info>(MPI_Win_get_info, window), "accumulate_ordering");
    };
    EXPECT_EQ(ordering(), "rar,raw,war,waw");
    const Info info = make<Info>(MPI_Info_create);
    ASSERT_MPI(MPI_Info_set(info, "accumulate_ordering", "none"));
    ASSERT_MPI(MPI_Win_set_info(window, info));
    EXPECT_EQ(ordering(), "none");
  }
}

RANKS_TEST(WindowObjects, AllocationTakesAnAlignment, .endpoints_only = true) {
  const Info info = make<Info>(MPI_Info_create);
  ASSERT_MPI(MPI_Info_set(info, "mpi_minimum_memory_alignment", " 1K"));
  std::uintptr_t base = 1;
  MPI_Win window = ask(MPI_Win_allocate, 3, 1, info, comm, &base);
  EXPECT_EQ(base % 1024, 0U);
  ASSERT_MPI(MPI_Win_free(&window));
}

RANKS_TEST(WindowObjects, AttributesAreDeletedWithTheirWindow) {
  const auto count = [](MPI_Win, int, void* value, void*) -> int {
    ++*static_cast<int*>(value);
    return MPI_SUCCESS;
  };
  int keyval = MPI_KEYVAL_INVALID;
  ASSERT_MPI(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count, &keyval, nullptr));
  int deletions = 0;
  {
    const Window<int> window(comm, MPI_WIN_FLAVOR_CREATE, 4);
    ASSERT_MPI(MPI_Win_set_attr(window, keyval, &deletions));
    EXPECT_EQ(attribute<int>(window, keyval), &deletions);
    ASSERT_MPI(MPI_Win_delete_attr(window, keyval));
    EXPECT_EQ(attribute<int>(window, keyval), nullptr);
    ASSERT_MPI(MPI_Win_set_attr(window, keyval, &deletions));
    ASSERT_MPI(MPI_Win_free_keyval(&keyval));
    EXPECT_EQ(deletions, 1);
  }
  EXPECT_EQ(deletions, 2);
}

// MPICH 4.0.2 runs the callbacks before it waits for the other ranks.
RANKS_TEST(WindowObjects, ADeleteCallbackSeesTheLastPut, .least_ranks = 2, .endpoints_only = true) {
  const auto copy = [](MPI_Win, int, void* cell, void* seen) -> int {
    *static_cast<int*>(seen) = *static_cast<int*>(cell);
    return MPI_SUCCESS;
  };
  int cell = -1;
  int seen = -2;
  int keyval = MPI_KEYVAL_INVALID;
  ASSERT_MPI(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, copy, &keyval, &seen));
  MPI_Win window = ask(MPI_Win_create, &cell, 4, 1, MPI_INFO_NULL, comm);
  ASSERT_MPI(MPI_Win_set_attr(window, keyval, &cell));
  if (rank == 1) {
    usleep(10000);
    ASSERT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window));
    ASSERT_MPI(MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, window));
    ASSERT_MPI(MPI_Win_unlock(0, window));
  }
  ASSERT_MPI(MPI_Win_free(&window));
  EXPECT_EQ(seen, rank == 0 ? 1 : -1);
  ASSERT_MPI(MPI_Win_free_keyval(&keyval));
}

thread_local std::pair<MPI_Win, int> seen;
void note_error(MPI_Win* window, int* code, ...) { seen = {*window, *code}; }

RANKS_TEST(WindowObjects, ErrorsGoToTheWindowsHandler) {
  MPI_Errhandler handler = ask(MPI_Win_create_errhandler, note_error);
  MPI_Win window = ask(MPI_Win_create, nullptr, 0, 1, MPI_INFO_NULL, comm);
  EXPECT_EQ(ask(MPI_Win_get_errhandler, window), MPI_ERRORS_ARE_FATAL);
  ASSERT_MPI(MPI_Win_set_errhandler(window, handler));
  if (harness::on_endpoints())
    EXPECT_MPI_ERROR(MPI_Comm_set_errhandler(comm, handler), MPI_ERR_ARG);
  ASSERT_MPI(MPI_Errhandler_free(&handler));
  handler = ask(MPI_Win_get_errhandler, window);
  ASSERT_MPI(MPI_Errhandler_free(&handler));
  MPI_Win_unlock(size, window);
  EXPECT_TRUE(seen.first == window && harness::error_class(seen.second) == MPI_ERR_RANK);
  ASSERT_MPI(MPI_Win_call_errhandler(window, MPI_ERR_OTHER));
  EXPECT_EQ(seen.second, MPI_ERR_OTHER);
  ASSERT_MPI(MPI_Win_free(&window));
}

// The first error of the operation and its flush. Only the target of a dynamic window can tell.
int with_flush(int code, int rank, MPI_Win window) {
  const int flushed = MPI_Win_flush(rank, window);
  return code != MPI_SUCCESS ? code : flushed;
}

RANKS_TEST(WindowErrors, AnAccessOutOfRangeTouchesNothing, .endpoints_only = true) {
  const int next = (rank + 1) % size;
  const int count = 20000;
  const Type backwards = committed(MPI_Type_vector, 2, 1, -2, MPI_INT);
  for_each_flavor(comm, count, 7, [&](const Window<int>& window) {
    Ints data(count + 1, 1);
    const auto expect_range = [&](int code) {
      code = with_flush(code, next, window);
      EXPECT_MPI_ERROR(code, MPI_ERR_RMA_RANGE);
      return harness::error_string(code);
    };
    ASSERT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window));
    const std::string text = expect_range(
        MPI_Put(data.data(), 2, MPI_INT, next, window.at(next, count - 1), 2, MPI_INT, window));
    EXPECT_NE(text.find("rank " + std::to_string(next)), std::string::npos) << text;
    if (window.at(next, 0) == 0)
      EXPECT_TRUE(text.find("displacement 19999") != std::string::npos &&
                  text.ends_with("size is 80000"))
          << text;
    expect_range(MPI_Put(data.data(), count + 1, MPI_INT, next, window.at(next, 0), count + 1,
                         MPI_INT, window));
    expect_range(MPI_Accumulate(data.data(), 2, MPI_INT, next, window.at(next, 1), 1, backwards,
                                MPI_SUM, window));
    expect_range(
        MPI_Get(data.data(), 1, MPI_INT, next, window.at(next, count), 1, MPI_INT, window));
    expect_range(MPI_Fetch_and_op(&rank, data.data(), MPI_INT, next, INT64_MAX, MPI_SUM, window));
    MPI_Request request = MPI_REQUEST_NULL;
    const int code = MPI_Rget(data.data(), 1, MPI_INT, next, window.at(next, count), 1, MPI_INT,
                              window, &request);
    expect_range(code != MPI_SUCCESS ? code : MPI_Wait(&request, MPI_STATUS_IGNORE));
    ASSERT_MPI(MPI_Win_unlock(next, window));
    EXPECT_TRUE(data == Ints(count + 1, 1) && window.settled() == Ints(count, 7));
  });
}

RANKS_TEST(WindowErrors, CallsMustFitTheEpoch, .endpoints_only = true) {
  const int next = (rank + 1) % size;
  const Group self = subgroup(group_of(comm), {rank});
  for_each_flavor(comm, 1, 7, [&](const Window<int>& window) {
    const auto expect_sync = [](int code) { EXPECT_MPI_ERROR(code, MPI_ERR_RMA_SYNC); };
    const auto put = [&] {
      return MPI_Put(&rank, 1, MPI_INT, next, window.at(next, 0), 1, MPI_INT, window);
    };
    for (const int code : {put(), MPI_Win_unlock(next, window), MPI_Win_unlock_all(window),
                           MPI_Win_flush(next, window), MPI_Win_flush_all(window),
                           MPI_Win_complete(window), MPI_Win_wait(window)}) {
      expect_sync(code);
    }
    ASSERT_MPI(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    expect_sync(put());

    ASSERT_MPI(MPI_Win_post(self, 0, window));
    ASSERT_MPI(MPI_Win_start(self, 0, window));
    for (const int code :
         {MPI_Win_post(self, 0, window), MPI_Win_start(self, 0, window),
          MPI_Win_lock_all(0, window), MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window),
          MPI_Win_flush(rank, window)}) {
      expect_sync(code);
    }
    if (size > 1) expect_sync(put());
    ASSERT_MPI(MPI_Win_complete(window));
    ASSERT_MPI(MPI_Win_wait(window));

    // One rank's mistake in a collective call leaves no other waiting.
    if (rank == 0) {
      ASSERT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window));
      expect_sync(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window));
      if (size > 1) expect_sync(put());
    }
    EXPECT_MPI_ERROR(MPI_Win_fence(0, window), rank == 0 ? MPI_ERR_RMA_SYNC : MPI_SUCCESS);
    MPI_Win handle = window;
    expect_sync(MPI_Win_free(&handle));
    if (rank == 0) ASSERT_MPI(MPI_Win_unlock(0, window));
    EXPECT_EQ(window.settled()[0], 7);
  });
}

RANKS_TEST(WindowErrors, CreationFailsOnAllRanks, .endpoints_only = true) {
  MPI_Win window = MPI_WIN_NULL;
  void* base = nullptr;
  const bool last = rank == size - 1;
  EXPECT_MPI_ERROR(MPI_Win_create(&base, last ? -1 : 8, 1, MPI_INFO_NULL, comm, &window),
                   MPI_ERR_SIZE);
  EXPECT_MPI_ERROR(MPI_Win_allocate(8, last ? 0 : 1, MPI_INFO_NULL, comm, &base, &window),
                   MPI_ERR_DISP);
  for (const auto allocate : {MPI_Win_allocate, MPI_Win_allocate_shared})
    EXPECT_MPI_ERROR(allocate(last ? MPI_Aint{1} << 62 : 8, 1, MPI_INFO_NULL, comm, &base, &window),
                     MPI_ERR_NO_MEM);
  EXPECT_EQ(window, MPI_WIN_NULL);
}

RANKS_TEST(WindowErrors, HaveTheStandardsClasses, .endpoints_only = true) {
  const Window<int> window(comm, MPI_WIN_FLAVOR_CREATE, 4);
  const Window<int> dynamic(comm, MPI_WIN_FLAVOR_DYNAMIC, 4);
  std::array<int, 4> data{};
  const std::array lengths{1, 1};
  const std::array<MPI_Aint, 2> places{0, 4};
  const std::array<MPI_Datatype, 2> parts{MPI_INT, MPI_FLOAT};
  const Type mixed =
      committed(MPI_Type_create_struct, 2, lengths.data(), places.data(), parts.data());
  EXPECT_MPI_ERROR(MPI_Win_lock(1, 0, 0, window), MPI_ERR_LOCKTYPE);
  EXPECT_MPI_ERROR(MPI_Win_lock_all(1, window), MPI_ERR_ASSERT);
  EXPECT_MPI_ERROR(MPI_Win_attach(window, data.data(), 4), MPI_ERR_RMA_FLAVOR);
  EXPECT_MPI_ERROR(MPI_Win_attach(dynamic, &dynamic.memory[3], 8), MPI_ERR_RMA_ATTACH);
  EXPECT_MPI_ERROR(MPI_Win_detach(dynamic, data.data()), MPI_ERR_BASE);
  EXPECT_MPI_ERROR(MPI_Win_set_attr(window, MPI_WIN_BASE, nullptr), MPI_ERR_KEYVAL);
  ASSERT_MPI(MPI_Win_fence(0, window));
  EXPECT_MPI_ERROR(MPI_Put(data.data(), 1, MPI_INT, 0, -1, 1, MPI_INT, window), MPI_ERR_DISP);
  EXPECT_MPI_ERROR(MPI_Put(data.data(), 2, MPI_INT, 0, 0, 1, MPI_INT, window), MPI_ERR_TRUNCATE);
  EXPECT_MPI_ERROR(MPI_Get(data.data(), 1, MPI_INT, 0, 0, 2, MPI_INT, window), MPI_ERR_TRUNCATE);
  EXPECT_MPI_ERROR(MPI_Accumulate(data.data(), 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, MPI_BOR, window),
                   MPI_ERR_OP);
  EXPECT_MPI_ERROR(MPI_Accumulate(data.data(), 1, MPI_FLOAT, 0, 0, 1, MPI_INT, MPI_SUM, window),
                   MPI_ERR_TYPE);
  EXPECT_MPI_ERROR(MPI_Accumulate(data.data(), 1, mixed, 0, 0, 1, mixed, MPI_REPLACE, window),
                   MPI_ERR_TYPE);
  EXPECT_MPI_ERROR(MPI_Compare_and_swap(&data[0], &data[1], &data[2], MPI_FLOAT, 0, 0, window),
                   MPI_ERR_TYPE);
  ASSERT_MPI(MPI_Win_fence(0, window));
}

PROCESS_TEST(WindowObjects, ThoseOfTheBaseWorkBesideOurs) {
  const auto handles = endpoints_of(comm, 1);
  const Window<int> ours(handles[0], MPI_WIN_FLAVOR_CREATE, 4, rank);
  const Window<int> theirs(comm, MPI_WIN_FLAVOR_CREATE, 4, -rank);
  const int next = (rank + 1) % size;
  std::array got{-99, -99};
  std::array<MPI_Request, 2> requests{};
  for (const int i : {0, 1}) {
    ASSERT_MPI(MPI_Win_lock_all(0, i == 0 ? ours : theirs));
    ASSERT_MPI(
        MPI_Rget(&got[i], 1, MPI_INT, next, 0, 1, MPI_INT, i == 0 ? ours : theirs, &requests[i]));
  }
  ASSERT_MPI(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
  EXPECT_EQ(got, (std::array{next, -next}));
  for (const int i : {0, 1}) ASSERT_MPI(MPI_Win_unlock_all(i == 0 ? ours : theirs));
  ASSERT_MPI(MPI_Barrier(comm));
}

}  // namespace
