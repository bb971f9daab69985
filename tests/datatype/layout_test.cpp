// Layouts, copies and buffer checks, without MPI.
#include <gtest/gtest.h>

#include "core/datatype/buffer.hpp"
#include "core/error.hpp"
#include "tests/datatype/model.hpp"
#include "tests/harness/wrong_handle.hpp"

namespace mpix::core {
namespace {

using model::Bytes;
using model::Dice;
using model::Memory;
using model::Offsets;

struct Sample {
  Piece layout;
  Offsets offsets;
};

std::ptrdiff_t reach(const Offsets& offsets) {
  if (offsets.empty()) return 0;
  const auto [low, high] = std::minmax_element(offsets.begin(), offsets.end());
  return *high - *low + 1;
}

// Strides and places are often just those that the normal form treats specially.
Sample random_layout(Dice& dice, LayoutStore& store, int depth) {
  if (depth == 0) {
    const std::size_t bytes = dice.roll(0, 2) ? 1 << dice.roll(0, 4) : dice.roll(0, 70);
    return {Piece::run(bytes), model::run(bytes)};
  }
  Sample part = random_layout(dice, store, dice.roll(0, depth - 1));
  const int count = dice.roll(0, depth == 1 ? 12 : 4);
  const int form = dice.roll(0, 2);
  if (form == 0) {
    const std::ptrdiff_t stride = dice.roll(0, 3) == 0
                                      ? part.layout.stride * std::ptrdiff_t(part.layout.count)
                                      : reach(part.offsets) * dice.roll(-2, 2);
    return {store.repeat(part.layout, count, stride), model::repeated(part.offsets, count, stride)};
  }
  std::vector<Piece> pieces;
  Offsets offsets;
  for (std::ptrdiff_t index = 0, place = dice.roll(-40, 40); index < count; ++index) {
    if (form == 1) part = random_layout(dice, store, depth - 1);
    pieces.push_back(part.layout.shifted(place));
    model::append(offsets, part.offsets, place);
    place += reach(part.offsets) + 3 * dice.roll(0, 1);
  }
  return {store.sequence(pieces), offsets};
}

// Some items of a random type, in random memory.
struct RandomBuffer {
  explicit RandomBuffer(Dice& dice)
      : item(random_layout(dice, store, dice.roll(0, 4))),
        type(0, item.layout, {.extent = reach(item.offsets) * (dice.roll(0, 3) ? 1 : -2)}),
        count(dice.roll(1, 5)),
        offsets(model::repeated(item.offsets, count, type.extent())),
        memory(offsets, dice) {}

  Buffer buffer() { return {memory.origin(), count, &type}; }
  Offsets range(std::size_t first, std::size_t bytes) const {
    return {offsets.begin() + first, offsets.begin() + first + bytes};
  }

  LayoutStore store;
  Sample item;
  Datatype type;
  std::size_t count;
  Offsets offsets;
  Memory memory;
};

TEST(Layout, AnyRangePacksUnpacksAndCopiesAsTheModelDoes) {
  for (int seed = 0; seed < 3000; ++seed) {
    Dice dice(seed);
    RandomBuffer from(dice), into(dice);
    ASSERT_EQ(from.buffer().bytes(), from.offsets.size()) << seed;
    Bytes whole(from.offsets.size());
    pack(from.buffer(), 0, whole);
    ASSERT_EQ(whole, from.memory.gather(from.offsets)) << seed;

    const int common = static_cast<int>(std::min(from.offsets.size(), into.offsets.size()));
    const int first = dice.roll(0, 1) * dice.roll(0, common);
    const int bytes = dice.roll(0, 1) ? common - first : dice.roll(0, common - first);
    Bytes packed(bytes);
    pack(from.buffer(), first, packed);
    ASSERT_EQ(packed, from.memory.gather(from.range(first, bytes))) << seed;

    Bytes expected = into.memory.after_scatter(packed, into.range(first, bytes));
    copy(from.buffer(), into.buffer(), first, bytes);
    ASSERT_EQ(into.memory.bytes, expected) << seed;

    packed = dice.bytes(bytes);
    expected = into.memory.after_scatter(packed, into.range(first, bytes));
    unpack(packed, into.buffer(), first);
    ASSERT_EQ(into.memory.bytes, expected) << seed;
  }
}

TEST(Layout, RegularShapesNeedNoList) {
  LayoutStore store;
  const Piece word = Piece::run(8);
  EXPECT_TRUE(store.repeat(word, 1000, 8).is_run());
  EXPECT_TRUE(store.sequence({word, {}, Piece::run(4, 8), Piece::run(1, 12)}).is_run());

  const Piece face = store.repeat(store.repeat(word, 100, 800), 100, 80000);
  EXPECT_EQ(face.count, 10000U);
  EXPECT_EQ(face.depth, 0U);

  const Piece even = store.sequence({word, word.shifted(-24), word.shifted(-48)});
  EXPECT_EQ(even.stride, -24);
  EXPECT_EQ(even.places, nullptr);

  const Piece uneven = store.sequence({word, word.shifted(8), word.shifted(40)});
  EXPECT_NE(uneven.places, nullptr);
  EXPECT_EQ(uneven.depth, 0U);
}

// Neither building nor seeking could finish if it visited the blocks.
TEST(Layout, TheEndOfAHugeTypeIsFoundAtOnce) {
  LayoutStore store;
  constexpr std::size_t million = 1000000;
  const Piece layout = store.repeat(store.repeat(Piece::run(2), million, 4), million, 1);
  const Datatype type(0, layout, {});
  Bytes memory = Dice(1).bytes(5 * million);
  Bytes last(3);
  pack({memory.data(), 1, &type}, 2 * million * million - 3, last);
  const std::size_t block = (million - 1) * 5;
  EXPECT_EQ(last, (Bytes{memory[block - 3], memory[block], memory[block + 1]}));
}

TEST(Layout, NestingHasNoLimit) {
  LayoutStore store;
  Sample nest{Piece::run(1), {0}};
  for (std::ptrdiff_t level = 1; level < 500; ++level) {
    nest.layout = store.sequence({nest.layout, Piece::run(1 + level % 2, 4 * level)});
    model::append(nest.offsets, model::run(1 + level % 2), 4 * level);
  }
  ASSERT_GT(nest.layout.depth, 16U);
  Dice dice(2);
  Memory memory(nest.offsets, dice);
  const Datatype type(0, nest.layout, {});
  Bytes packed(type.size());
  pack({memory.origin(), 1, &type}, 0, packed);
  EXPECT_EQ(packed, memory.gather(nest.offsets));
}

int class_of_check(const void* address, MPI_Count count, MPI_Datatype type) {
  try {
    checked_buffer(address, count, type);
    return MPI_SUCCESS;
  } catch (const Error& error) {
    return error.error_class();
  }
}

TEST(Buffer, BadArgumentsGetTheirClass) {
  const int value = 0;
  EXPECT_EQ(class_of_check(nullptr, 0, MPI_INT), MPI_SUCCESS);
  EXPECT_EQ(class_of_check(&value, MPI_Count{1} << 40, MPI_INT), MPI_SUCCESS);
  EXPECT_EQ(class_of_check(nullptr, 1, MPI_INT), MPI_ERR_BUFFER);
  EXPECT_EQ(class_of_check(&value, -1, MPI_INT), MPI_ERR_COUNT);
  EXPECT_EQ(class_of_check(&value, MPI_Count{1} << 61, MPI_INT), MPI_ERR_COUNT);
  for (const MPI_Datatype handle :
       {MPI_DATATYPE_NULL, harness::wrong_handle<MPI_Datatype>(MPI_COMM_WORLD),
        harness::wrong_handle<MPI_Datatype>(MPI_SUM),
        harness::wrong_handle<MPI_Datatype>(0xcc001234)})
    EXPECT_EQ(class_of_check(&value, 1, handle), MPI_ERR_TYPE) << handle;
  for (int handle = -1; handle <= 257; ++handle)
    EXPECT_EQ(class_of_check(&value, 1, harness::wrong_handle<MPI_Datatype>(handle)), MPI_ERR_TYPE)
        << handle;
}

}  // namespace
}  // namespace mpix::core
