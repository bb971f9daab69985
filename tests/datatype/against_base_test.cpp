// Decoded layouts against the base's MPI_Pack, and the ops' loops against its MPI_Reduce_local.
// This program links core alone, so every MPI call is the base's.
#include <gtest/gtest.h>

#include <climits>
#include <cstring>

#include "core/datatype/buffer.hpp"
#include "core/datatype/decode.hpp"
#include "core/datatype/reduction.hpp"
#include "core/datatype/registry.hpp"
#include "core/error.hpp"
#include "tests/datatype/random_type.hpp"

namespace mpix::core {
namespace {

using model::Bytes;
using model::Dice;

class AgainstBase : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    learn_predefined_datatypes();
  }
  static void TearDownTestSuite() { MPI_Finalize(); }
};

std::vector<MPI_Datatype> predefined_types() {
  std::vector<MPI_Datatype> types = {MPI_SHORT_INT, MPI_LONG_INT, MPI_FLOAT_INT, MPI_DOUBLE_INT,
                                     MPI_LONG_DOUBLE_INT};
  for (const Datatype& type : built_in_datatypes) {
    if (type.size() != 0) types.push_back(type.handle());
  }
  return types;
}

std::string name_of(MPI_Datatype type) {
  char name[MPI_MAX_OBJECT_NAME] = "";
  int length = 0;
  MPI_Type_get_name(type, name, &length);
  return name;
}

TEST_F(AgainstBase, PredefinedTypesHaveItsSizes) {
  for (const MPI_Datatype handle : predefined_types()) {
    int size = 0;
    MPI_Type_size(handle, &size);
    EXPECT_EQ(find_datatype(handle).size(), std::size_t(size)) << name_of(handle);
    EXPECT_EQ(find_datatype(handle).extent(), query_bounds(handle).extent) << name_of(handle);
  }
}

TEST_F(AgainstBase, RandomTypesPackAlike) {
  const std::array elements = {MPI_CHAR, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT};
  for (int seed = 0; seed < 3000; ++seed) {
    Dice dice(seed);
    model::TypeMaker maker(dice, elements[seed % elements.size()]);
    const model::Type made = maker.any(3);
    SCOPED_TRACE(std::to_string(seed) + ": " + made.recipe);
    LayoutStore store;
    const Piece layout = decode_datatype(made.handle, store).layout;
    const Datatype type(made.handle, layout, query_bounds(made.handle));
    for (const std::ptrdiff_t offset : made.offsets) {
      ASSERT_TRUE(offset >= type.true_lower_bound() &&
                  offset < type.true_lower_bound() + type.true_extent());
    }

    const int count = dice.roll(1, 3);
    const model::Offsets offsets = made.items(count);
    model::Memory memory(offsets, dice);
    ASSERT_EQ(count * type.size(), offsets.size());
    Bytes ours(offsets.size()), theirs(offsets.size());
    pack({memory.origin(), std::size_t(count), &type}, 0, ours);
    ASSERT_EQ(ours, memory.gather(offsets));
    // MPICH 4.0.2 departs from the type map in some repetitions of a resized pair.
    if (seed % elements.size() >= 3 && made.recipe.find('3') != std::string::npos) continue;
    // MPICH 3.4.3 does so in some darrays and structs.
    if (MPI_VERSION < 4 && made.uses_darray_or_struct()) continue;
    int position = 0;
    MPI_Pack(memory.origin(), count, made.handle, theirs.data(), int(theirs.size()), &position,
             MPI_COMM_SELF);
    EXPECT_EQ(ours, theirs);
  }
}

template <class Value>
void put(std::byte* to, int value) {
  const auto converted = static_cast<Value>(value);
  // The padding of an x87 long double stays zero.
  std::memcpy(to, &converted, std::numeric_limits<Value>::digits == 64 ? 10 : sizeof converted);
}

// Small values, so that zeros and ties are common. Integers get any bits besides.
void fill(std::byte* item, const Datatype& type, Dice& dice) {
  const int first = dice.roll(-2, 2), second = dice.roll(-2, 2);
  const auto pair = [&](auto one, auto other) {
    put<decltype(one)>(item, first);
    put<decltype(other)>(item + std::max(sizeof one, sizeof other), second);
  };
  switch (type.arithmetic().number) {
    case Number::float32: return put<float>(item, first);
    case Number::float64: return put<double>(item, first);
    case Number::long_double: return put<long double>(item, first);
    case Number::complex32:
    case Number::float_float: return pair(0.F, 0.F);
    case Number::complex64:
    case Number::double_double: return pair(0., 0.);
    case Number::complex_long_double: return pair(0.L, 0.L);
    case Number::short_int: return pair(short{}, 0);
    case Number::int_int: return pair(0, 0);
    case Number::long_int: return pair(0L, 0);
    case Number::float_int: return pair(0.F, 0);
    case Number::double_int: return pair(0., 0);
    case Number::long_double_int: return pair(0.L, 0);
    default:
      if (type.arithmetic().meaning == Meaning::truth) return put<char>(item, first > 0);
      if (first != 0) std::memcpy(item, dice.bytes(type.size()).data(), type.size());
  }
}

Bytes random_items(const Datatype& type, std::size_t count, Dice& dice) {
  Bytes items(count * type.extent());
  for (std::size_t index = 0; index < count; ++index)
    fill(&items[index * type.extent()], type, dice);
  return items;
}

Bytes without_padding(Bytes items, Number number) {
  const bool padded = std::numeric_limits<long double>::digits == 64 &&
                      (number == Number::long_double || number == Number::complex_long_double ||
                       number == Number::long_double_int);
  for (std::size_t index = 0; padded && index < items.size(); ++index) {
    if (index % 16 >= 10) items[index] = {};
  }
  return items;
}

bool logical(MPI_Op op) { return op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR; }

// MPICH 4.0.2 admits these, and then aborts or gives wrong values: it compares unsigned integers
// as signed ones, for one. The next test has the right values.
bool base_is_wrong(MPI_Op op, Number number) {
  if (number >= Number::uint8 && number <= Number::uint64) return op == MPI_MAX || op == MPI_MIN;
  if (number == Number::float16 || number == Number::float128) return op <= MPI_PROD || logical(op);
  if (number == Number::complex16 || number == Number::complex128)
    return op == MPI_SUM || op == MPI_PROD;
  return number >= Number::float32 && number <= Number::long_double && logical(op);
}

// MPICH 5 has dropped some of 4.0's extensions, which we keep, and has ops on a type of its own.
bool newer_base_differs([[maybe_unused]] MPI_Op op, [[maybe_unused]] MPI_Datatype type) {
#ifdef MPIX_BFLOAT16
  if (type == MPIX_BFLOAT16) return true;
#endif
#if MPI_VERSION >= 5
  const std::array integers{MPI_INTEGER, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8};
  return type == MPI_CHARACTER || (logical(op) && std::ranges::count(integers, type) > 0);
#else
  return false;
#endif
}

TEST_F(AgainstBase, EveryOpOnEveryTypeAgrees) {
  constexpr int count = 77;
  Dice dice(5);
  for (const MPI_Datatype handle : predefined_types()) {
    const Datatype& type = find_datatype(handle);
    const Number number = type.arithmetic().number;
    for (const MPI_Op op : {MPI_MAX, MPI_MIN, MPI_SUM, MPI_PROD, MPI_LAND, MPI_BAND, MPI_LOR,
                            MPI_BOR, MPI_LXOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC}) {
      SCOPED_TRACE(name_of(handle) + ", op " + predefined_op_name(abi::op_of(op)));
      if (base_is_wrong(op, number) || newer_base_differs(op, handle)) continue;
      const Bytes left = random_items(type, count, dice), right = random_items(type, count, dice);
      Bytes expected = right;
      const int code = MPI_Reduce_local(left.data(), expected.data(), count, handle, op);
      for (const Instructions instructions : {Instructions::portable, Instructions::best}) {
        const Kernel kernel = find_kernel(abi::op_of(op), type.arithmetic(), instructions);
        EXPECT_EQ(kernel != nullptr, code == MPI_SUCCESS);
        if (kernel == nullptr || code != MPI_SUCCESS) continue;
        Bytes over_left = left, over_right = right;
        kernel(over_left.data(), right.data(), over_left.data(), count);
        kernel(left.data(), over_right.data(), over_right.data(), count);
        EXPECT_TRUE(without_padding(over_left, number) == without_padding(expected, number));
        EXPECT_TRUE(without_padding(over_right, number) == without_padding(expected, number));
      }
    }
  }
}

template <class Value>
bool gives(MPI_Op op, MPI_Datatype type, Value left, Value right, Value expected) {
  std::vector<Value> lefts(77, left), rights(77, right);
  Reduction(op, find_datatype(type))
      .apply(reinterpret_cast<std::byte*>(lefts.data()),
             reinterpret_cast<std::byte*>(rights.data()), rights.size());
  return rights == std::vector<Value>(77, expected);
}

template <class Value>
bool orders_without_sign(MPI_Datatype type) {
  const Value top = std::numeric_limits<Value>::max();
  return gives<Value>(MPI_MAX, type, top, 1, top) && gives<Value>(MPI_MIN, type, top, 1, 1);
}

template <class Value>
bool computes_as_real(MPI_Datatype type) {
  const auto check = [&](MPI_Op op, double left, double right, double expected) {
    return gives(op, type, Value(left), Value(right), Value(expected));
  };
  return check(MPI_SUM, 1.5, 2, 3.5) && check(MPI_PROD, 1.5, -2, -3) &&
         check(MPI_MAX, -1, -2, -1) && check(MPI_MIN, -3, 2, -3) && check(MPI_LAND, 0.5, 0, 0) &&
         check(MPI_LOR, 0.5, 0, 1) && check(MPI_LXOR, 0.5, 2, 0);
}

template <class Real>
bool computes_as_complex(MPI_Datatype type) {
  using Pair = std::array<Real, 2>;
  return gives<Pair>(MPI_SUM, type, {1, 2}, {3, -4}, {4, -2}) &&
         gives<Pair>(MPI_PROD, type, {1, 2}, {3, -4}, {11, 2});
}

TEST(Reduction, IsRightWhereTheBaseIsWrong) {
  EXPECT_TRUE(orders_without_sign<std::uint8_t>(MPI_UNSIGNED_CHAR));
  EXPECT_TRUE(orders_without_sign<std::uint16_t>(MPI_UNSIGNED_SHORT));
  EXPECT_TRUE(orders_without_sign<std::uint32_t>(MPI_UNSIGNED));
  EXPECT_TRUE(orders_without_sign<std::uint64_t>(MPI_UINT64_T));
  EXPECT_TRUE(computes_as_real<float>(MPI_REAL));
  EXPECT_TRUE(computes_as_real<double>(MPI_DOUBLE));
  EXPECT_TRUE(computes_as_real<long double>(MPI_LONG_DOUBLE));
#ifdef __FLT16_MAX__
#ifdef MPIX_C_FLOAT16
  EXPECT_TRUE(computes_as_real<_Float16>(MPIX_C_FLOAT16));
#endif
#ifdef MPI_REAL2
  EXPECT_TRUE(computes_as_real<_Float16>(MPI_REAL2));
  EXPECT_TRUE(computes_as_complex<_Float16>(MPI_COMPLEX4));
#endif
#endif
#ifdef __SIZEOF_FLOAT128__
  EXPECT_TRUE(computes_as_real<__float128>(MPI_REAL16));
  EXPECT_TRUE(computes_as_complex<__float128>(MPI_COMPLEX32));
#endif
}

// right = 10 * left + right, on the first of every two ints, going down.
void shift_in(void* left, void* right, int* count, MPI_Datatype*) {
  for (int index = 0; index < *count; ++index)
    static_cast<int*>(right)[-2 * index] += 10 * static_cast<int*>(left)[-2 * index];
}

TEST_F(AgainstBase, AUsersOpKeepsItsOrderWhereverTheResultGoes) {
  MPI_Datatype handle = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, -8, &handle);
  note_committed(handle);
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(shift_in, false, &op);
  note_op_created(op, {.function = shift_in, .commutative = false});
  const Reduction reduction(op, find_datatype(handle));
  note_op_freed(op);
  MPI_Op_free(&op);

  for (const std::size_t count : {3, 1000}) {
    for (const int target : {0, 1, 2}) {
      std::array<std::vector<int>, 3> buffers;
      for (int index = 0; index < 3; ++index) buffers[index].assign(2 * count - 1, index + 1);
      const auto at = [&](int index) {
        return reinterpret_cast<std::byte*>(&buffers[index].back());
      };
      reduction.combine(at(0), at(1), at(target), count);
      for (int index = 0; index < 3; ++index) {
        for (std::size_t place = 0; place < 2 * count - 1; ++place)
          ASSERT_EQ(buffers[index][place], index == target && place % 2 == 0 ? 12 : index + 1);
      }
    }
  }
  ASSERT_TRUE(note_free(handle));
  MPI_Type_free(&handle);
}

// The function only notes its arguments, so no memory is needed.
TEST_F(AgainstBase, ACountBeyondIntReachesAnIntFunctionInParts) {
  static std::vector<std::pair<std::uintptr_t, int>> calls;
  const auto note = [](void*, void* right, int* count, MPI_Datatype*) {
    calls.emplace_back(reinterpret_cast<std::uintptr_t>(right), *count);
  };
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(note, true, &op);
  note_op_created(op, {.function = note});
  auto* origin = reinterpret_cast<std::byte*>(64);
  Reduction(op, find_datatype(MPI_SHORT)).apply(origin, origin, std::size_t{INT_MAX} + 5);
  EXPECT_EQ(calls, (decltype(calls){{64, INT_MAX}, {64 + 2UL * INT_MAX, 5}}));
  MPI_Op_free(&op);
}

TEST_F(AgainstBase, AHeldTypeGoesBackToTheBaseOnlyAfterItsRelease) {
  MPI_Datatype handle = MPI_DATATYPE_NULL;
  MPI_Type_dup(MPI_INT, &handle);
  note_committed(handle);
  int key = MPI_KEYVAL_INVALID, deletions = 0;
  const auto count = [](MPI_Datatype, int, void* counter, void*) -> int {
    ++*static_cast<int*>(counter);
    return MPI_SUCCESS;
  };
  MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, count, &key, nullptr);
  MPI_Type_set_attr(handle, key, &deletions);
  MPI_Type_free_keyval(&key);

  const Datatype& type = find_datatype(handle);
  type.retain();
  EXPECT_FALSE(note_free(handle));
  EXPECT_THROW(find_datatype(handle), Error);
  EXPECT_THROW((void)note_free(handle), Error);
  free_released_datatypes();
  type.release();
  EXPECT_EQ(deletions, 0);
  free_released_datatypes();
  EXPECT_EQ(deletions, 1);
}

}  // namespace
}  // namespace mpix::core
