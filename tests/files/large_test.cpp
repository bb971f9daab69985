// Accesses of over 2 GiB, which one system call cannot move, and the bound on buffers.
#include <sys/resource.h>

#include <numeric>

#include "tests/files/file_tools.hpp"

namespace {

using namespace tools;

long peak_mebibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss >> 10;
}

// The memory type repeats one MiB, so that any growth is the library's. It runs first, while the
// process's peak is still low.
RANKS_TEST(Bounded, BuffersDoNotGrowWithTheAccess, .least_ranks = 2, .endpoints_only = true) {
  const File file(comm, "/dev/null", MPI_MODE_WRONLY, {{"cb_buffer_size", "1m"}});
  const int row = 256;
  const Type block = make_type(MPI_Type_contiguous, row, MPI_INT);
  const Type tile = make_type(MPI_Type_create_resized, block, 0, size * int_bytes * row);
  const Ints data(1 << 18);
  const Type repeating = make_type(MPI_Type_create_hvector, 256, 1 << 18, 0, MPI_INT);
  const long before = peak_mebibytes();
  for (const char* representation : {"native", "external32"}) {
    file.view(rank * int_bytes * row, MPI_INT, tile, representation);
    MPI_Status status;
    EXPECT_MPI(MPI_File_write_all(file, data.data(), 1, repeating, &status));
    EXPECT_EQ(count_in(status), 1 << 26);
  }
  EXPECT_LT(peak_mebibytes() - before, 32 * size);
}

#if MPI_VERSION >= 4
RANKS_TEST(Huge, EveryByteOfOneAccessArrives, .seconds = 300) {
  const TestPath path(comm);
  const File file(comm, path.name());
  std::vector<std::int64_t> data(rank == 0 ? (std::size_t{1} << 28) + 1000 : 0);
  const auto bytes = static_cast<MPI_Count>(data.size() * sizeof data[0]);
  std::iota(data.begin(), data.end(), 1);
  MPI_Status status;
  MPI_Count count = -1;
  // MPICH 4.0.2 takes large counts only while they fit into an int.
  const bool large = harness::on_endpoints();
  const MPI_Datatype type = large ? MPI_BYTE : MPI_INT64_T;
  const MPI_Count items = large ? bytes : std::ssize(data);
  EXPECT_MPI(MPI_File_write_at_all_c(file, 3, data.data(), items, type, &status));
  MPI_Get_count_c(&status, type, &count);
  EXPECT_EQ(count, items);
  std::fill(data.begin(), data.end(), 0);
  EXPECT_MPI(MPI_File_read_at_c(file, 3, data.data(), items, type, &status));
  MPI_Get_count_c(&status, type, &count);
  EXPECT_EQ(count, items);
  std::int64_t expected = 0;
  EXPECT_TRUE(std::all_of(data.begin(), data.end(), [&](auto word) { return word == ++expected; }));
}
#endif

}  // namespace
