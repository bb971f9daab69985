// Views and representations, held against a naive model and against plain MPICH.
#include <complex>
#include <cstring>
#include <numeric>

#include "tests/datatype/random_type.hpp"
#include "tests/files/file_tools.hpp"

namespace {

using namespace tools;
using model::Bytes;
using model::Dice;
using model::Offsets;

template <class Accept>
model::Type random_type(model::TypeMaker& maker, Dice& dice, Accept accept) {
  for (;;) {
    model::Type type = maker.any(dice.roll(0, 3));
    if (!type.offsets.empty() && type.offsets.size() < 4000 && accept(type)) return type;
  }
}

bool ascends(const Offsets& offsets) {
  return offsets[0] >= 0 && std::is_sorted(offsets.begin(), offsets.end(), std::less_equal<>());
}

// The same ints as a plain list.
Type flattened(const Offsets& offsets, MPI_Aint extent) {
  std::vector<MPI_Aint> places;
  for (std::size_t byte = 0; byte < offsets.size(); byte += sizeof(int))
    places.push_back(offsets[byte]);
  const Type list = make_type(MPI_Type_create_hindexed_block, static_cast<int>(places.size()), 1,
                              places.data(), MPI_INT);
  return make_type(MPI_Type_create_resized, list, 0, extent);
}

// The views of all ranks, which have no byte in common, and what each rank moves through its own.
// Every rank works all of it out from the seed. MPICH 4.0.2 crashes on many nested types, or
// misplaces their bytes, so `for_mpich` spells the same view as a list, and packs the same data.
class RandomAccess {
 public:
  RandomAccess(int seed, int rank, int size, bool for_mpich)
      : dice_(seed), maker_(dice_, MPI_INT), rank_(rank), for_mpich_(for_mpich) {
    const std::array<const char*, 3> choices{"automatic", "enable", "disable"};
    hints = {{"cb_buffer_size", std::to_string(64 << dice_.roll(0, 10))},
             {"cb_nodes", std::to_string(dice_.roll(1, size))},
             {"ind_rd_buffer_size", std::to_string(16 << dice_.roll(0, 10))},
             {"romio_cb_write", choices[dice_.roll(0, 4) % 3]},
             {"romio_cb_read", choices[dice_.roll(0, 4) % 3]}};
    form_ = dice_.roll(0, 3);
    displacement_ = dice_.roll(0, 3000);
    const std::vector<Offsets> tiles = seed % 2 == 0 ? nested_tiles(size) : dealt_tiles(size);
    before = after = dice_.bytes(displacement_ + extent_ * dice_.roll(0, 6));
    for (int other = 0; other < size; ++other) add_access(other, tiles[other]);
    if (!for_mpich) return;
    // Beyond the old end, MPICH fills the gaps with whatever its buffer holds.
    before.resize(after.size());
    flat_filetype_.emplace(flattened(tiles[rank], extent_));
    memory_->bytes = memory_->gather(memory_offsets_);
    memory_->lowest = 0;
    memory_offsets_ = model::run(memory_->bytes.size());
    memory_type_.handle = MPI_INT;
    count_ = static_cast<int>(memory_offsets_.size() / sizeof(int));
  }

  void write(const File& file) {
    file.view(displacement_, MPI_INT, for_mpich_ ? *flat_filetype_ : filetype_);
    move(file, memory_->origin(), MPI_File_write_at, MPI_File_write_at_all, MPI_File_iwrite_at_all);
  }

  void check_read(const File& file) {
    model::Memory read(memory_offsets_, dice_);
    const Bytes expected = read.after_scatter(memory_->gather(memory_offsets_), memory_offsets_);
    move(file, read.origin(), MPI_File_read_at, MPI_File_read_at_all, MPI_File_iread_at_all);
    EXPECT_TRUE(read.bytes == expected) << memory_type_.recipe;
  }

  // The file as the model has it. Bytes that nobody wrote beyond the old end are zeros.
  Bytes before;
  Bytes after;
  Hints hints;

 private:
  // A type from any constructors, of which each rank has its own copy in every tile.
  std::vector<Offsets> nested_tiles(int size) {
    const auto type = random_type(maker_, dice_, [](auto& made) { return ascends(made.offsets); });
    const MPI_Aint width = type.offsets.back() + 1;
    const MPI_Aint shift = rank_ * width;
    extent_ = size * width;
    set_filetype(make_type(MPI_Type_create_hindexed_block, 1, 1, &shift, type.handle));
    std::vector<Offsets> tiles(size);
    for (int other = 0; other < size; ++other)
      model::append(tiles[other], type.offsets, other * width);
    return tiles;
  }

  // Runs of any length go to any rank, or to none.
  std::vector<Offsets> dealt_tiles(int size) {
    std::vector<Offsets> tiles(size);
    Ints lengths;
    Ints places;
    const int longest = 1 << dice_.roll(0, 7);
    const int first_owner = -dice_.roll(0, 1);
    for (int run = dice_.roll(size, size + 60), place = 0; run-- > 0;) {
      const int owner = run < size ? run : dice_.roll(first_owner, size - 1);
      const int length = dice_.roll(1, longest);
      if (owner >= 0)
        model::append(tiles[owner], model::run(length * int_bytes), place * int_bytes);
      if (owner == rank_) {
        lengths.push_back(length);
        places.push_back(place);
      }
      place += length;
      extent_ = place * int_bytes;
    }
    set_filetype(make_type(MPI_Type_indexed, static_cast<int>(places.size()), lengths.data(),
                           places.data(), MPI_INT));
    return tiles;
  }

  void set_filetype(MPI_Datatype tile) {
    EXPECT_MPI(MPI_Type_create_resized(tile, 0, extent_, filetype_.out()));
    EXPECT_MPI(MPI_Type_commit(filetype_.out()));
  }

  void add_access(int rank, const Offsets& tile) {
    const auto type = random_type(maker_, dice_, [](auto& made) {
      return made.extent() > 0 && !model::overlaps(made.items(8));
    });
    const int count = dice_.roll(0, 8);
    const int offset = dice_.roll(0, static_cast<int>(tile.size()) / 2);
    const Offsets offsets = type.items(count);
    model::Memory memory(offsets, dice_);
    std::size_t position = offset * sizeof(int);
    for (const std::byte byte : memory.gather(offsets)) {
      const std::size_t place =
          displacement_ + position / tile.size() * extent_ + tile[position % tile.size()];
      after.resize(std::max(after.size(), place + 1));
      after[place] = byte;
      ++position;
    }
    if (rank != rank_) return;
    std::tie(memory_type_, count_, offset_, memory_offsets_) =
        std::tie(type, count, offset, offsets);
    memory_ = std::move(memory);
  }

  template <class Independent, class Collective, class Nonblocking>
  void move(MPI_File file, void* origin, Independent independent, Collective collective,
            Nonblocking nonblocking) const {
    MPI_Status status;
    if (form_ == 0 && !for_mpich_) {
      MPI_Request request = MPI_REQUEST_NULL;
      EXPECT_MPI(nonblocking(file, offset_, origin, count_, memory_type_.handle, &request));
      EXPECT_MPI(MPI_Wait(&request, &status));
    } else {
      EXPECT_MPI((form_ == 1 ? independent : collective)(file, offset_, origin, count_,
                                                         memory_type_.handle, &status));
    }
    EXPECT_EQ(count_in(status, memory_type_.handle), count_);
  }

  Dice dice_;
  model::TypeMaker maker_;
  int rank_;
  bool for_mpich_;
  std::optional<Type> flat_filetype_;
  int form_ = 0;
  MPI_Offset displacement_ = 0;
  MPI_Aint extent_ = 0;
  Type filetype_;
  model::Type memory_type_;
  int count_ = 0;
  int offset_ = 0;
  Offsets memory_offsets_;
  std::optional<model::Memory> memory_;
};

// Returns the file's bytes.
Bytes write_and_read(MPI_Comm comm, const TestPath& path, RandomAccess& access) {
  path.fill(access.before);
  const File file(comm, path.name(), MPI_MODE_RDWR, access.hints);
  access.write(file);
  Bytes written = path.contents<std::byte>();
  access.check_read(file);
  return written;
}

RANKS_TEST(View, RandomOnesGiveTheModelsBytes) {
  const TestPath path(comm);
  for (int seed = 0; seed < harness::rounds(120); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    RandomAccess access(seed, rank, size, !harness::on_endpoints());
    EXPECT_TRUE(write_and_read(comm, path, access) == access.after);
  }
}

PROCESS_TEST(View, RandomOnesGivePlainMpichsBytes) {
  const TestPath path(comm);
  const auto endpoints = endpoints_of(comm, 1);
  for (int seed = 1000; seed < 1000 + harness::rounds(60); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    RandomAccess plain(seed, rank, size, true);
    RandomAccess ours(seed, rank, size, false);
    const Bytes expected = write_and_read(comm, path, plain);
    EXPECT_TRUE(write_and_read(endpoints[0], path, ours) == expected);
  }
}

// Larger than a batch, with more runs than one holds, and with a gap of a terabyte.
RANKS_TEST(View, CollectiveAccessCrossesLargeGaps, .endpoints_only = true) {
  const TestPath path(comm);
  const File file(comm, path.name(), create_mode, {{"cb_buffer_size", "1m"}});
  const int half = harness::rounds(200000);
  std::vector<MPI_Aint> places(2 * std::size_t{static_cast<unsigned>(half)});
  for (int index = 0; index < 2 * half; ++index) {
    const MPI_Aint row = index % half + index / half * (MPI_Aint{1} << 38) / size;
    places[index] = (row * size + (rank + index % 3) % size) * int_bytes;
  }
  file.view(0, MPI_INT,
            make_type(MPI_Type_create_hindexed_block, 2 * half, 1, places.data(), MPI_INT));
  const Ints own = sequence(2 * half * size, rank, size);
  EXPECT_MPI(MPI_File_write_all(file, own.data(), 2 * half, MPI_INT, MPI_STATUS_IGNORE));
  for (const auto read : {MPI_File_read_at, MPI_File_read_at_all}) {
    Ints data(own.size());
    EXPECT_MPI(read(file, 0, data.data(), 2 * half, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_TRUE(data == own);
  }
}

RANKS_TEST(View, IsReportedWithTypesOfItsOwn) {
  const TestPath path(comm);
  const File file(comm, path.name());
  file.view(12, MPI_INT, make_type(MPI_Type_vector, 2, 1, 3, MPI_INT), "external32");
  MPI_Offset displacement = 0;
  MPI_Datatype etype = MPI_DATATYPE_NULL;
  Type filetype;
  std::array<char, MPI_MAX_DATAREP_STRING + 1> name{};
  EXPECT_MPI(MPI_File_get_view(file, &displacement, &etype, filetype.out(), name.data()));
  EXPECT_EQ(displacement, 12);
  EXPECT_EQ(etype, MPI_INT);
  EXPECT_STREQ(name.data(), "external32");
  file.view(0, MPI_INT, filetype, "internal");
  EXPECT_EQ(ask_offset(MPI_File_get_byte_offset, file, 3), 7 * int_bytes);
  MPI_Aint extent = 0;
  EXPECT_MPI(MPI_File_get_type_extent(file, filetype, &extent));
  EXPECT_EQ(extent, 4 * int_bytes);
}

RANKS_TEST(View, MayRepeatBytesOnlyForReading) {
  const TestPath path(comm);
  path.fill(sequence(6));
  const Type twice = make_type(MPI_Type_create_indexed_block, 3, 1, Ints{0, 0, 2}.data(), MPI_INT);
  const Type backwards = make_type(MPI_Type_create_indexed_block, 2, 1, Ints{2, 0}.data(), MPI_INT);
  const auto code_of_view = [&](int amode, MPI_Datatype type, const char* name = "native") {
    return MPI_File_set_view(File(comm, path.name(), amode), 0, MPI_INT, type, name, MPI_INFO_NULL);
  };
  EXPECT_MPI_ERROR(code_of_view(MPI_MODE_RDWR, twice), MPI_ERR_IO);
  EXPECT_MPI_ERROR(code_of_view(MPI_MODE_RDONLY, backwards), MPI_ERR_IO);
  EXPECT_MPI_ERROR(code_of_view(MPI_MODE_RDONLY, MPI_SHORT), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(code_of_view(MPI_MODE_RDONLY, MPI_INT, "ebcdic"), MPI_ERR_UNSUPPORTED_DATAREP);
  const File file(comm, path.name(), MPI_MODE_RDONLY);
  file.view(0, MPI_INT, twice);
  Ints read(6);
  EXPECT_MPI(MPI_File_read_all(file, read.data(), 6, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_EQ(read, (Ints{0, 0, 2, 3, 3, 5}));
}

using Octets = std::vector<unsigned char>;

RANKS_TEST(External32, IsBigEndian) {
  const TestPath path(comm);
  const File file(comm, path.name());
  file.view(rank * int_bytes, MPI_INT,
            make_type(MPI_Type_create_resized, MPI_INT, 0, size * int_bytes), "external32");
  const Ints own = sequence(3 * size, rank, size);
  EXPECT_MPI(MPI_File_write_all(file, own.data(), 3, MPI_INT, MPI_STATUS_IGNORE));
  Ints expected = sequence(3 * size);
  for (int& value : expected) value = static_cast<int>(__builtin_bswap32(value));
  EXPECT_EQ(path.contents(), expected);
  Ints read(3);
  EXPECT_MPI(MPI_File_read_at_all(file, 0, read.data(), 3, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_EQ(read, own);
}

// In the next three, MPICH lays the file out with the sizes that types have in memory.
RANKS_TEST(External32, HasTheStandardsSizes, .endpoints_only = true) {
  struct Record {
    char letter;
    long number;
    wchar_t wide;
    std::complex<float> complex;
    struct {
      double value;
      int index;
    } pair;
  };
  const std::array<MPI_Aint, 5> places{offsetof(Record, letter), offsetof(Record, number),
                                       offsetof(Record, wide), offsetof(Record, complex),
                                       offsetof(Record, pair)};
  const std::array types{MPI_CHAR, MPI_LONG, MPI_WCHAR, MPI_COMPLEX, MPI_DOUBLE_INT};
  const Type type =
      make_type(MPI_Type_create_struct, 5, Ints(5, 1).data(), places.data(), types.data());
  const Record record{'a', -2, L'\u20ac', {1, 2}, {1.5, 7}};
  const Octets encoded{'a', 0xff, 0xff, 0xff, 0xfe, 0x20, 0xac, 0x3f, 0x80, 0, 0, 0x40, 0, 0,
                       0,   0x3f, 0xf8, 0,    0,    0,    0,    0,    0,    0, 0, 0,    7};
  const TestPath path(comm);
  const File file(comm, path.name());
  file.view(0, MPI_BYTE, MPI_BYTE, "external32");
  const std::array two{record, record};
  EXPECT_MPI(MPI_File_write_ordered(file, two.data(), 2, type, MPI_STATUS_IGNORE));
  Octets expected;
  for (int copy = 0; copy < 2 * size; ++copy)
    expected.insert(expected.end(), encoded.begin(), encoded.end());
  EXPECT_EQ(path.contents<unsigned char>(), expected);

  std::array<Record, 2> read{};
  MPI_Status status;
  EXPECT_MPI(MPI_File_read_at(file, std::ssize(expected) - std::ssize(encoded), read.data(), 2,
                              type, &status));
  EXPECT_EQ(count_in(status, type), 1);
  EXPECT_TRUE(read[0].letter == 'a' && read[0].number == -2 && read[0].wide == record.wide &&
              read[0].complex == record.complex && read[0].pair.value == 1.5 &&
              read[0].pair.index == 7 && read[1].letter == 0);
}

RANKS_TEST(External32, HasQuadruplePrecisionAndUnsignedLongs, .endpoints_only = true) {
  const TestPath path(comm);
  const File file(comm, path.name());
  file.view(0, MPI_BYTE, MPI_BYTE, "external32");
  long double real = -1.5;
  unsigned long number = 0xfedcba98;
  EXPECT_MPI(MPI_File_write_at_all(file, 0, &real, rank == 0, MPI_LONG_DOUBLE, MPI_STATUS_IGNORE));
  EXPECT_MPI(
      MPI_File_write_at_all(file, 16, &number, rank == 0, MPI_UNSIGNED_LONG, MPI_STATUS_IGNORE));
  Octets expected{0xbf, 0xff, 0x80};
  expected.resize(16);
  expected.insert(expected.end(), {0xfe, 0xdc, 0xba, 0x98});
  EXPECT_EQ(path.contents<unsigned char>(), expected);
  real = number = 0;
  EXPECT_MPI(MPI_File_read_at(file, 0, &real, 1, MPI_LONG_DOUBLE, MPI_STATUS_IGNORE));
  EXPECT_MPI(MPI_File_read_at(file, 16, &number, 1, MPI_UNSIGNED_LONG, MPI_STATUS_IGNORE));
  EXPECT_TRUE(real == -1.5 && number == 0xfedcba98);
}

// A long has the size of an int in the file, so the same constructors must give the same layout.
RANKS_TEST(External32, ScalesPortableTypes, .endpoints_only = true) {
  const TestPath path(comm);
  const File file(comm, path.name());
  const auto types_of = [&](MPI_Datatype old) {
    const Ints sizes{4, 6};
    const Ints twos{2, 2};
    const Ints places{1, 4};
    const std::array<MPI_Aint, 2> bytes{8, 64};
    const std::array<LargeCount, 2> large{4, 6};
    const Ints cyclic(2, MPI_DISTRIBUTE_CYCLIC);
    std::vector<Type> types;
    types.push_back(make_type(MPI_Type_vector, 3, 2, 5, old));
    types.push_back(make_type(MPI_Type_create_hvector_c, 3, 2, 40, old));
    types.push_back(make_type(MPI_Type_indexed, 2, twos.data(), places.data(), old));
    types.push_back(make_type(MPI_Type_create_indexed_block, 2, 2, places.data(), old));
    types.push_back(make_type(MPI_Type_create_hindexed, 2, twos.data(), bytes.data(), old));
    types.push_back(make_type(MPI_Type_create_hindexed_block, 2, 3, bytes.data(), old));
    types.push_back(make_type(MPI_Type_create_struct, 2, twos.data(), bytes.data(),
                              std::array{old, MPI_INT}.data()));
    types.push_back(make_type(MPI_Type_create_subarray, 2, sizes.data(), twos.data(), places.data(),
                              MPI_ORDER_C, old));
    types.push_back(make_type(MPI_Type_create_darray_c, 4, 3, 2, large.data(), cyclic.data(),
                              twos.data(), twos.data(), MPI_ORDER_FORTRAN, old));
    types.push_back(make_type(MPI_Type_contiguous, 2, make_type(MPI_Type_dup, types[0])));
    return types;
  };
  const auto layout = [&](MPI_Datatype etype, MPI_Datatype filetype, const char* representation) {
    file.view(0, etype, filetype, representation);
    LargeDisplacement extent = 0;
    EXPECT_MPI(MPI_File_get_type_extent_c(file, filetype, &extent));
    std::vector<MPI_Offset> offsets{extent};
    for (int index = 0; index < 16; ++index)
      offsets.push_back(ask_offset(MPI_File_get_byte_offset, file, index));
    return offsets;
  };
  const std::vector<Type> of_longs = types_of(MPI_LONG);
  const std::vector<Type> of_ints = types_of(MPI_INT);
  for (std::size_t index = 0; index < of_ints.size(); ++index) {
    EXPECT_EQ(layout(MPI_LONG, of_longs[index], "external32"),
              layout(MPI_INT, of_ints[index], "native"))
        << index;
  }
}

// Rank 0 has more than one slice of converted data, and every other long of its memory is a gap.
RANKS_TEST(External32, ConvertsLargeAccessesInSlices, .endpoints_only = true) {
  const TestPath path(comm);
  const File file(comm, path.name(), create_mode, {{"cb_buffer_size", "3m"}});
  const int block = 1001;
  const int count = (rank == 0 ? 1100 : 3) * block;
  const Type row = make_type(MPI_Type_contiguous, block, MPI_LONG);
  file.view(rank * int_bytes * block, MPI_LONG,
            make_type(MPI_Type_create_resized, row, 0, size * int_bytes * block), "external32");
  std::vector<long> own(2 * std::size_t{static_cast<unsigned>(count)});
  for (int index = 0; index < count; ++index) own[2L * index] = rank - index;
  const Type spaced = make_type(MPI_Type_create_resized, MPI_LONG, 0, 2 * sizeof(long));
  EXPECT_MPI(MPI_File_write_all(file, own.data(), count, spaced, MPI_STATUS_IGNORE));
  for (const auto read : {MPI_File_read_at, MPI_File_read_at_all}) {
    std::vector<long> data(own.size());
    MPI_Status status;
    EXPECT_MPI(read(file, 0, data.data(), count, spaced, &status));
    EXPECT_EQ(count_in(status, spaced), count);
    EXPECT_TRUE(data == own);
  }
}

}  // namespace
