// Derived datatypes and user ops in messages and reductions, and the packing calls.
#include <array>
#include <cstddef>
#include <numeric>

#include "tests/datatype/random_type.hpp"
#include "tests/harness/harness.hpp"

namespace {

using model::Bytes;
using model::Dice;
using model::Memory;
using model::Offsets;

int next(int rank, int size) { return (rank + 1) % size; }
int previous(int rank, int size) { return (rank + size - 1) % size; }

MPI_Datatype committed_vector(int count, int stride) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, 1, stride, MPI_INT, &type);
  MPI_Type_commit(&type);
  return type;
}

std::vector<int> counting(int count, int first) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Every rank makes the same types, and passes a message round the ring: from some items of one
// into enough items of another. The last of those is mostly filled in part.
void pass_random_types(MPI_Comm comm, int rank, int size, int seed, std::size_t least_bytes) {
  Dice dice(seed);
  model::TypeMaker maker(dice, MPI_INT);
  const model::Type sent = maker.make(seed % model::TypeMaker::constructors, 2);
  model::Type received;
  do {
    received = maker.any(2);
  } while (received.offsets.empty() || model::overlaps(received.items(40)));
  const int count = 1 + least_bytes / std::max<std::size_t>(sent.offsets.size(), 4);
  const Offsets from = sent.items(count);
  const int room = 1 + from.size() / received.offsets.size();
  const Offsets into = received.items(room);
  if (room > 40 && model::overlaps(into)) return;
  // MPICH 3.4.3 departs from the type map in some of these.
  if (MPI_VERSION < 4 && !harness::on_endpoints() &&
      (sent.uses_darray_or_struct() || received.uses_darray_or_struct()))
    return;
  SCOPED_TRACE(std::to_string(seed) + ": " + sent.recipe + " into " + received.recipe);

  Dice own(rank), peers(previous(rank, size));
  Memory source(from, own), target(into, dice);
  const Bytes expected = target.after_scatter(Memory(from, peers).gather(from), into);
  MPI_Status status;
  ASSERT_MPI(MPI_Sendrecv(source.origin(), count, sent.handle, next(rank, size), 0, target.origin(),
                          room, received.handle, previous(rank, size), 0, comm, &status));
  EXPECT_TRUE(target.bytes == expected);
  int items = 0, elements = 0;
  EXPECT_MPI(MPI_Get_count(&status, received.handle, &items));
  EXPECT_EQ(items, from.size() % received.offsets.size() == 0 ? room - 1 : MPI_UNDEFINED);
  // MPICH 4.0.2 aborts when it counts the elements of a darray, which a struct may hold unseen.
  for (const char* constructor : {"6", "11"}) {
    if (received.recipe.find(constructor) != std::string::npos) return;
  }
  EXPECT_MPI(MPI_Get_elements(&status, received.handle, &elements));
  EXPECT_EQ(elements * sizeof(int), from.size());
}

RANKS_TEST(Datatypes, EveryConstructorInSmallMessages) {
  for (int seed = 0; seed < 12 * harness::rounds(10); ++seed)
    pass_random_types(comm, rank, size, seed, seed % 5 * 30);
}

RANKS_TEST(Datatypes, DifferentLayoutsInLargeMessages) {
  for (int round = 0; round < harness::rounds(12); ++round)
    pass_random_types(comm, rank, size, 1000 + round, round % 3 == 2 ? 150000 : 12000);
}

RANKS_TEST(Datatypes, AColumnOfAMegabyteGoesBackwards) {
  const int count = size > 16 ? 1 << 15 : 1 << 18;
  MPI_Datatype forwards = committed_vector(count, 2), backwards = committed_vector(count, -3);
  const std::vector<int> source = counting(2 * count, rank);
  std::vector<int> target(3 * count, -1), expected = target;
  for (int index = 0; index < count; ++index)
    expected[3 * (count - index) - 1] = previous(rank, size) + 2 * index;
  EXPECT_MPI(MPI_Sendrecv(source.data(), 1, forwards, next(rank, size), 0, &target.back(), 1,
                          backwards, previous(rank, size), 0, comm, MPI_STATUS_IGNORE));
  EXPECT_TRUE(target == expected);
  MPI_Type_free(&forwards);
  MPI_Type_free(&backwards);
}

RANKS_TEST(Datatypes, AddressesCountFromBottom) {
  const auto describe = [](int* number, double* reals) {
    const std::array lengths = {1, 2};
    const std::array types = {MPI_INT, MPI_DOUBLE};
    std::array<MPI_Aint, 2> addresses{};
    MPI_Get_address(number, &addresses[0]);
    MPI_Get_address(reals, &addresses[1]);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_struct(2, lengths.data(), addresses.data(), types.data(), &type);
    MPI_Type_commit(&type);
    return type;
  };
  int number = rank, got_number = -1;
  std::vector<double> reals = {0.5, 1.0 * rank}, got_reals(2);
  MPI_Datatype sent = describe(&number, reals.data());
  MPI_Datatype received = describe(&got_number, got_reals.data());
  EXPECT_MPI(MPI_Sendrecv(MPI_BOTTOM, 1, sent, next(rank, size), 0, MPI_BOTTOM, 1, received,
                          previous(rank, size), 0, comm, MPI_STATUS_IGNORE));
  EXPECT_EQ(got_number, previous(rank, size));
  EXPECT_EQ(got_reals, (std::vector<double>{0.5, 1.0 * got_number}));
  MPI_Type_free(&sent);
  MPI_Type_free(&received);
}

// MPICH 3.4.3 wants one.
RANKS_TEST(Datatypes, AnEmptyMessageNeedsNoType, .endpoints_only = MPI_VERSION < 4) {
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Isend(nullptr, 0, MPI_DATATYPE_NULL, next(rank, size), 0, comm, &request));
  EXPECT_MPI(
      MPI_Recv(nullptr, 0, MPI_DATATYPE_NULL, previous(rank, size), 0, comm, MPI_STATUS_IGNORE));
  EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

#ifdef MPI_LB
RANKS_TEST(Datatypes, RemovedConstructorsAndBoundMarkers) {
  std::array lengths = {1, 1, 1};
  std::array<MPI_Aint, 3> places = {-4, 4, 12};
  std::array types = {MPI_LB, MPI_INT, MPI_UB};
  MPI_Datatype marked, listed, strided;
  MPI_Type_struct(3, lengths.data(), places.data(), types.data(), &marked);
  lengths[0] = 2;
  MPI_Type_hindexed(1, lengths.data(), &places[1], marked, &listed);
  MPI_Type_hvector(2, 1, 40, listed, &strided);
  MPI_Type_commit(&strided);
  std::array<int, 4> got{};
  EXPECT_MPI(MPI_Sendrecv(counting(20, 0).data(), 1, strided, next(rank, size), 0, got.data(), 4,
                          MPI_INT, previous(rank, size), 0, comm, MPI_STATUS_IGNORE));
  EXPECT_EQ(got, (std::array{2, 6, 12, 16}));
  for (MPI_Datatype type : {marked, listed, strided}) MPI_Type_free(&type);
}
#endif

RANKS_TEST(Datatypes, ParameterisedFortranTypesReduce, .endpoints_only = true) {
  MPI_Datatype real, integer;
  ASSERT_MPI(MPI_Type_create_f90_real(12, MPI_UNDEFINED, &real));
  ASSERT_MPI(MPI_Type_create_f90_integer(8, &integer));
  double half = 0.5;
  int highest = -rank;
  EXPECT_MPI(MPI_Allreduce(MPI_IN_PLACE, &half, 1, real, MPI_SUM, comm));
  EXPECT_MPI(MPI_Allreduce(MPI_IN_PLACE, &highest, 1, integer, MPI_MAX, comm));
  EXPECT_EQ(half, 0.5 * size);
  EXPECT_EQ(highest, 0);
}

RANKS_TEST(Datatypes, PackedDataTravelsAndUnpacks) {
  MPI_Datatype column = committed_vector(3, 2);
  int room = 0, position = 0;
  LargeCount large_position = 0;
  ASSERT_MPI(MPI_Pack_size(2, column, comm, &room));
  EXPECT_EQ(room, 24);
#if MPI_VERSION >= 4
  MPI_Count large_room = 0;
  ASSERT_MPI(MPI_Pack_size_c(MPI_Count{1} << 32, column, comm, &large_room));
  EXPECT_EQ(large_room, MPI_Count{12} << 32);
#endif

  Bytes packed(room + sizeof(int)), got(packed.size());
  const int bytes = static_cast<int>(packed.size());
  EXPECT_MPI(MPI_Pack(&rank, 1, MPI_INT, packed.data(), bytes, &position, comm));
  large_position = position;
  EXPECT_MPI(
      MPI_Pack_c(counting(10, 0).data(), 2, column, packed.data(), bytes, &large_position, comm));
  EXPECT_EQ(large_position, bytes);
  EXPECT_MPI(MPI_Sendrecv(packed.data(), bytes, MPI_PACKED, next(rank, size), 0, got.data(), bytes,
                          MPI_PACKED, previous(rank, size), 0, comm, MPI_STATUS_IGNORE));
  std::array<int, 4> plain{};
  std::array<int, 5> spread{};
  large_position = 0;
  EXPECT_MPI(MPI_Unpack_c(got.data(), bytes, &large_position, plain.data(), 4, MPI_INT, comm));
  position = static_cast<int>(large_position);
  EXPECT_MPI(MPI_Unpack(got.data(), bytes, &position, spread.data(), 1, column, comm));
  EXPECT_EQ(position, bytes);
  EXPECT_EQ(plain, (std::array{previous(rank, size), 0, 2, 4}));
  EXPECT_EQ(spread, (std::array{5, 0, 7, 0, 9}));
  MPI_Type_free(&column);
}

RANKS_TEST(Datatypes, PackingStaysInsideItsBuffer, .endpoints_only = true) {
  std::array<int, 4> data{}, packed{};
  int position = 8, room = 0;
  EXPECT_MPI_ERROR(MPI_Pack(&data, 3, MPI_INT, &packed, 16, &position, comm), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Unpack(&packed, 16, &position, &data, 3, MPI_INT, comm), MPI_ERR_TRUNCATE);
  EXPECT_MPI_ERROR(MPI_Pack(&data, 1, MPI_INT, nullptr, 16, &position, comm), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Pack(&data, 1, MPI_INT, &packed, 16, nullptr, comm), MPI_ERR_ARG);
  EXPECT_EQ(position, 8);
  position = -1;
  EXPECT_MPI_ERROR(MPI_Pack(&data, 1, MPI_INT, &packed, 16, &position, comm), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Pack_size(-1, MPI_INT, comm, &room), MPI_ERR_COUNT);
  EXPECT_MPI(MPI_Pack_size(1 << 30, MPI_INT, comm, &room));
  EXPECT_EQ(room, MPI_UNDEFINED);
}

RANKS_TEST(Datatypes, BadHandlesAreRefusedOnTheirCommunicator, .endpoints_only = true) {
  std::array<int, 8> data{};
  const auto send = [&](MPI_Datatype type) { return MPI_Send(&data, 1, type, rank, 0, comm); };
  const auto reduce = [&](MPI_Datatype type, MPI_Op op) {
    return MPI_Allreduce(MPI_IN_PLACE, &data, 1, type, op, comm);
  };
  MPI_Datatype uncommitted = MPI_DATATYPE_NULL, freed = committed_vector(2, 2);
  MPI_Type_contiguous(2, MPI_INT, &uncommitted);
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create([](void*, void*, int*, MPI_Datatype*) {}, true, &op);
  EXPECT_MPI_ERROR(reduce(freed, MPI_SUM), MPI_ERR_OP);
  const MPI_Datatype stale = freed;
  const MPI_Op stale_op = op;
  // Between the barriers no sibling makes anything that could take the freed handles.
  MPI_Barrier(comm);
  MPI_Type_free(&freed);
  MPI_Op_free(&op);
  for (const MPI_Datatype type :
       {uncommitted, stale, MPI_DATATYPE_NULL, harness::wrong_handle<MPI_Datatype>(12345),
        harness::wrong_handle<MPI_Datatype>(MPI_COMM_WORLD)})
    EXPECT_MPI_ERROR(send(type), MPI_ERR_TYPE) << type;
  for (const MPI_Op bad :
       {stale_op, MPI_OP_NULL, MPI_REPLACE, MPI_MAXLOC, harness::wrong_handle<MPI_Op>(12345)})
    EXPECT_MPI_ERROR(reduce(MPI_INT, bad), MPI_ERR_OP) << bad;
  EXPECT_MPI_ERROR(reduce(MPI_DOUBLE, MPI_BAND), MPI_ERR_OP);
  EXPECT_MPI(MPI_Barrier(comm));
  MPI_Type_free(&uncommitted);
}

RANKS_TEST(Datatypes, AHandleLastsAsLongAsAnyOfItsReferences) {
  MPI_Datatype part, whole, again;
  MPI_Type_vector(2, 1, 2, MPI_INT, &part);
  MPI_Type_contiguous(2, part, &whole);
  const auto works = [&](MPI_Datatype type) {
    std::array<int, 2> got{};
    EXPECT_MPI(MPI_Sendrecv(counting(3, 5).data(), 1, type, rank, 0, got.data(), 2, MPI_INT, rank,
                            0, comm, MPI_STATUS_IGNORE));
    return got == std::array{5, 7};
  };
  int count = 0;
  MPI_Type_get_contents(whole, 1, 0, 1, &count, nullptr, &again);
  MPI_Type_commit(&part);
  MPI_Type_free(&again);
  EXPECT_TRUE(works(part));
  MPI_Type_free(&part);
#if MPI_VERSION >= 4
  MPI_Type_get_contents_c(whole, 1, 0, 0, 1, &count, nullptr, nullptr, &again);
#else
  MPI_Type_get_contents(whole, 1, 0, 1, &count, nullptr, &again);
#endif
  MPI_Type_free(&whole);
  EXPECT_TRUE(works(again));
  MPI_Type_free(&again);
}

RANKS_TEST(Datatypes, ATypeFreedInFlightKeepsItsLayout) {
  for (const int count : {3, 40000}) {
    const std::vector<int> source = counting(2 * count, 0);
    std::vector<int> target(3 * count, -1), expected = target;
    for (int index = 0; index < count; ++index) expected[3 * index] = 2 * index;
    MPI_Datatype sent = committed_vector(count, 2), received = committed_vector(count, 3);
    std::array<MPI_Request, 2> requests{};
    ASSERT_MPI(MPI_Irecv(target.data(), 1, received, previous(rank, size), 0, comm, &requests[0]));
    MPI_Type_free(&received);
    MPI_Datatype first_successor = committed_vector(count, 1);
    MPI_Barrier(comm);
    ASSERT_MPI(MPI_Issend(source.data(), 1, sent, next(rank, size), 0, comm, &requests[1]));
    MPI_Type_free(&sent);
    MPI_Datatype second_successor = committed_vector(2, 5);
    EXPECT_MPI(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
    EXPECT_TRUE(target == expected);

    std::array<int, 2> got{};
    EXPECT_MPI(MPI_Sendrecv(source.data(), 1, second_successor, rank, 1, got.data(), 2, MPI_INT,
                            rank, 1, comm, MPI_STATUS_IGNORE));
    EXPECT_EQ(got, (std::array{0, 5}));
    MPI_Type_free(&first_successor);
    MPI_Type_free(&second_successor);
  }
}

// Adds the two ints of each item. It finds the second one by asking about the handle.
void add_ends(void* left, void* right, int* count, MPI_Datatype* type) {
  MPI_Aint lower_bound = 0, extent = 0;
  MPI_Type_get_extent(*type, &lower_bound, &extent);
  const int span = static_cast<int>(extent / sizeof(int));
  for (int first = 0; first < *count * span; first += span) {
    for (const int index : {first, first + span - 1})
      static_cast<int*>(right)[index] += static_cast<int*>(left)[index];
  }
}

RANKS_TEST(Datatypes, AnOpAndATypeFreedInFlightStillReduce) {
  MPI_Datatype type = committed_vector(2, 2);
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(add_ends, false, &op);
  const std::array mine = {1, 7, 2, 3, 7, rank};
  std::array<int, 6> sums{};
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Iallreduce(mine.data(), sums.data(), 2, type, op, comm, &request));
  MPI_Type_free(&type);
  MPI_Op_free(&op);
  type = committed_vector(2, 1);
  MPI_Op_create([](void*, void*, int*, MPI_Datatype*) { ADD_FAILURE(); }, true, &op);
  EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_EQ(sums, (std::array{size, 0, 2 * size, 3 * size, 0, size * (size - 1) / 2}));
  MPI_Type_free(&type);
  MPI_Op_free(&op);
}

#if MPI_VERSION >= 4
RANKS_TEST(Datatypes, ALargeCountOpIsCalledInItsOwnForm) {
  MPI_Op op = MPI_OP_NULL;
  const auto add = [](void* left, void* right, MPI_Count* count, MPI_Datatype* type) {
    EXPECT_EQ(*type, MPI_INT);
    for (MPI_Count index = 0; index < *count; ++index)
      static_cast<int*>(right)[index] += static_cast<int*>(left)[index];
  };
  MPI_Op_create_c(add, true, &op);
  std::array values = {1, 2, 3};
  EXPECT_MPI(MPI_Allreduce(MPI_IN_PLACE, values.data(), 3, MPI_INT, op, comm));
  EXPECT_EQ(values, (std::array{size, 2 * size, 3 * size}));
  MPI_Op_free(&op);
}
#endif

}  // namespace
