// Opening, closing, sizes, hints, and what a handle tells.
#include "tests/files/file_tools.hpp"

namespace {

using namespace tools;

int code_of_open(MPI_Comm comm, const std::string& name, int amode) {
  MPI_File file = MPI_FILE_NULL;
  const int code = MPI_File_open(comm, name.c_str(), amode, MPI_INFO_NULL, &file);
  if (code == MPI_SUCCESS) EXPECT_MPI(MPI_File_close(&file));
  // After a failure, MPICH's standard ABI leaves the null handle of its own ABI.
  const bool base_errs = std::is_pointer_v<MPI_Comm> && !harness::on_endpoints();
  if (code == MPI_SUCCESS || !base_errs) EXPECT_EQ(file, MPI_FILE_NULL);
  return code;
}

std::string hint_of(MPI_File file, const char* key) {
  return value_of(make<Info>(MPI_File_get_info, file), key);
}

RANKS_TEST(Open, TellsItsModeAndGroup) {
  const TestPath path(comm);
  const int amode = create_mode | MPI_MODE_EXCL | MPI_MODE_UNIQUE_OPEN;
  const File file(comm, path.name(), amode);
  EXPECT_EQ(ask(MPI_File_get_amode, file), amode);
  const Group group = make<Group>(MPI_File_get_group, file);
  EXPECT_EQ(ask(MPI_Group_compare, group, group_of(comm)), MPI_IDENT);
  EXPECT_EQ(ask(MPI_Group_rank, group), rank);
#ifdef MPIX_BASE_HAS_MPI_File_c2f
  EXPECT_EQ(MPI_File_f2c(MPI_File_c2f(file)), static_cast<MPI_File>(file));
  EXPECT_EQ(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)), MPI_FILE_NULL);
#endif
#ifdef MPIX_BASE_HAS_MPI_File_toint
  EXPECT_EQ(MPI_File_fromint(MPI_File_toint(file)), static_cast<MPI_File>(file));
#endif
}

RANKS_TEST(Open, RefusesWithTheStandardsClasses) {
  const TestPath path(comm);
  // MPICH 5 passes rank 0's code to other processes, where it loses its class.
  const auto expect_class = [&](int code, int expected) {
    EXPECT_NE(code, MPI_SUCCESS);
    if (rank == 0 || harness::on_endpoints()) EXPECT_MPI_ERROR(code, expected);
  };
  const int missing = code_of_open(comm, path.name(), MPI_MODE_RDONLY);
  expect_class(missing, MPI_ERR_NO_SUCH_FILE);
  if (harness::on_endpoints())
    EXPECT_TRUE(mentions(missing, path.name() + "': No such file or directory"));
  path.fill(Ints{1});
  expect_class(code_of_open(comm, path.name(), create_mode | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
  expect_class(code_of_open(comm, path.folder(), MPI_MODE_RDWR), MPI_ERR_BAD_FILE);
  for (const int amode : {int{MPI_MODE_CREATE}, MPI_MODE_RDONLY | MPI_MODE_RDWR,
                          MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL}) {
    EXPECT_MPI_ERROR(code_of_open(comm, path.name(), amode), MPI_ERR_AMODE);
  }
  if (size > 1) {
    EXPECT_MPI_ERROR(code_of_open(comm, path.name(), rank == 1 ? MPI_MODE_RDONLY : MPI_MODE_RDWR),
                     MPI_ERR_NOT_SAME);
  }
  EXPECT_EQ(path.contents(), Ints{1});
}

RANKS_TEST(Open, FailsEverywhereIfOneRankCannot, .least_ranks = 2, .endpoints_only = true) {
  const TestPath path(comm);
  const std::string name = path.name() + (rank == size - 1 ? "-elsewhere" : "");
  const int code = code_of_open(comm, name, create_mode);
  EXPECT_MPI_ERROR(code, MPI_ERR_NO_SUCH_FILE);
  EXPECT_TRUE(mentions(code, "data-elsewhere"));
  EXPECT_MPI_ERROR(code_of_open(comm, path.name(), rank == 1 ? 0 : create_mode), MPI_ERR_AMODE);
  const int too_long = code_of_open(comm, path.name() + std::string(900, 'x'), create_mode);
  EXPECT_MPI_ERROR(too_long, MPI_ERR_BAD_FILE);
  EXPECT_TRUE(mentions(too_long, "File name too long"));
}

RANKS_TEST(Open, KnowsThePrefixesOfFileSystems, .endpoints_only = true) {
  const TestPath path(comm);
  for (const std::string prefix : {"ufs:", "lustre:", "NFS:", "gpfs:"}) {
    {
      const File file(comm, prefix + path.name());
      file.deal_ints(rank, size);
      const Ints own{rank, rank + size};
      EXPECT_MPI(MPI_File_write_all(file, own.data(), 2, MPI_INT, MPI_STATUS_IGNORE));
      Ints read(2);
      EXPECT_MPI(MPI_File_read_at_all(file, 0, read.data(), 2, MPI_INT, MPI_STATUS_IGNORE));
      EXPECT_EQ(read, own);
    }
    EXPECT_EQ(path.contents(), sequence(2 * size)) << prefix;
    if (rank == 0) EXPECT_MPI(MPI_File_delete((prefix + path.name()).c_str(), MPI_INFO_NULL));
  }
  EXPECT_MPI(code_of_open(comm, path.name() + "-12:30", create_mode));
  for (const std::string store : {"daos:", "pvfs2:", "s3:"}) {
    const int code = code_of_open(comm, store + "/" + path.name(), create_mode);
    EXPECT_MPI_ERROR(code, MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_TRUE(mentions(code, "'" + store + "'"));
  }
}

RANKS_TEST(Open, AppendsWithBothPointers) {
  const TestPath path(comm);
  path.fill(Ints{-1, -2, -3});
  {
    const File file(comm, path.name(), MPI_MODE_WRONLY | MPI_MODE_APPEND);
    EXPECT_EQ(ask_offset(MPI_File_get_position, file), 3 * int_bytes);
    EXPECT_EQ(ask_offset(MPI_File_get_position_shared, file), 3 * int_bytes);
    MPI_Barrier(comm);
    EXPECT_MPI(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    // Unlike O_APPEND, the mode leaves explicit offsets their meaning.
    if (rank == 0) EXPECT_MPI(MPI_File_write_at(file, 0, &size, 1, MPI_INT, MPI_STATUS_IGNORE));
  }
  Ints expected = sequence(size);
  expected.insert(expected.begin(), {size, -2, -3});
  EXPECT_EQ(path.contents(), expected);
}

RANKS_TEST(Open, DeletesOnCloseOrOnRequest) {
  const TestPath path(comm);
  EXPECT_MPI(code_of_open(comm, path.name(), create_mode | MPI_MODE_DELETE_ON_CLOSE));
  EXPECT_FALSE(std::filesystem::exists(path.name()));
  path.fill(Ints{1});
  if (rank != 0) return;
  EXPECT_MPI(MPI_File_delete(path.name().c_str(), MPI_INFO_NULL));
  EXPECT_MPI_ERROR(MPI_File_delete(path.name().c_str(), MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
}

RANKS_TEST(Open, OutlivesItsCommunicatorAndTypes) {
  const TestPath path(comm);
  {
    const File file(make<Comm>(MPI_Comm_split, comm, 0, -rank), path.name());
    file.deal_ints(rank, size);
    const Ints own{rank, rank + size};
    EXPECT_MPI(MPI_File_write_all(file, own.data(), 2, MPI_INT, MPI_STATUS_IGNORE));
  }
  EXPECT_EQ(path.contents(), sequence(2 * size));
}

RANKS_TEST(Size, ShrinksGrowsAndPreallocates) {
  const TestPath path(comm);
  path.fill(Ints{1, 2, 3});
  const File file(comm, path.name());
  EXPECT_MPI(MPI_File_set_size(file, 2 * int_bytes));
  EXPECT_EQ(path.contents(), (Ints{1, 2}));
  EXPECT_MPI(MPI_File_preallocate(file, int_bytes));
  EXPECT_EQ(ask_offset(MPI_File_get_size, file), 2 * int_bytes);
  EXPECT_MPI(MPI_File_preallocate(file, 4 * int_bytes));
  EXPECT_MPI(MPI_File_sync(file));
  EXPECT_EQ(path.contents(), (Ints{1, 2, 0, 0}));
  const MPI_Offset huge = MPI_Offset{5} << 30;
  EXPECT_MPI(MPI_File_set_size(file, huge));
  EXPECT_EQ(ask_offset(MPI_File_get_size, file), huge);
  EXPECT_MPI_ERROR(MPI_File_set_size(file, -1), MPI_ERR_ARG);
  if (size > 1) EXPECT_NE(MPI_File_set_size(file, rank), MPI_SUCCESS);
  EXPECT_EQ(ask_offset(MPI_File_get_size, file), huge);
}

RANKS_TEST(Hints, AreReportedAsTheyAreUsed) {
  const TestPath path(comm);
  const File file(comm, path.name(), create_mode | MPI_MODE_EXCL,
                  {{"cb_buffer_size", "65536"},
                   {"cb_nodes", "1"},
                   {"romio_cb_write", "enable"},
                   {"striping_unit", "131072"},
                   {"striping_factor", "2"},
                   {"nobody_knows", "this"}});
  EXPECT_EQ(hint_of(file, "cb_buffer_size"), "65536");
  EXPECT_EQ(hint_of(file, "cb_nodes"), "1");
  EXPECT_EQ(hint_of(file, "striping_unit"), "131072");
  EXPECT_EQ(hint_of(file, "romio_cb_write"), "enable");
  EXPECT_EQ(hint_of(file, "romio_cb_read"), "automatic");
  EXPECT_MPI(MPI_File_set_info(file, info_with({{"romio_cb_read", "disable"}})));
  EXPECT_EQ(hint_of(file, "romio_cb_read"), "disable");
  EXPECT_EQ(hint_of(file, "cb_buffer_size"), "65536");
}

RANKS_TEST(Hints, WorkAsTypedAndNeedNotAgree, .endpoints_only = true) {
  const TestPath path(comm);
  const File file(comm, path.name(), create_mode,
                  {{"cb_buffer_size", rank == 0 ? " 64K" : "100"},
                   {"cb_nodes", "1000"},
                   {"romio_cb_read", "Disable"},
                   {"ind_rd_buffer_size", "plenty"}});
  EXPECT_EQ(hint_of(file, "cb_buffer_size"), "65536");
  EXPECT_EQ(hint_of(file, "cb_nodes"), std::to_string(size));
  EXPECT_EQ(hint_of(file, "romio_cb_read"), "disable");
  EXPECT_EQ(hint_of(file, "ind_rd_buffer_size"), "4194304");
}

PROCESS_TEST(Handle, KeepsItsEndpointAliveForAnyThread) {
  const TestPath path(comm);
  std::array<MPI_File, 2> files{};
  {
    const auto handles = endpoints_of(comm, 2);
    harness::on_threads(2, [&](int index) {
      EXPECT_MPI(MPI_File_open(handles[index], path.name().c_str(), create_mode, MPI_INFO_NULL,
                               &files[index]));
    });
  }
  harness::on_threads(2, [&](int index) {
    const int own = 2 * rank + index;
    const MPI_File stale = files[index];
    EXPECT_MPI(MPI_File_write_ordered(files[index], &own, 1, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_MPI(MPI_File_close(&files[index]));
    EXPECT_MPI_ERROR(MPI_File_sync(stale), MPI_ERR_FILE);
  });
  EXPECT_EQ(path.contents(), sequence(2 * size));
}

}  // namespace
