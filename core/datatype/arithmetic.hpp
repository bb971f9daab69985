// How the predefined ops see a datatype, and the loops that carry them out.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/abi/abi.hpp"

namespace mpix::core {

// The machine's form of one item. Integers of one sign are in order of size.
enum class Number : std::uint8_t {
  none,
  int8,
  int16,
  int32,
  int64,
  int128,
  uint8,
  uint16,
  uint32,
  uint64,
  uint128,
  float16,
  float32,
  float64,
  float128,
  long_double,
  complex16,
  complex32,
  complex64,
  complex128,
  complex_long_double,
  short_int,
  int_int,
  long_int,
  float_int,
  double_int,
  long_double_int,
  float_float,
  double_double,
  end
};

// Bytes and truth values are stored as integers, but allow fewer ops.
enum class Meaning : std::uint8_t { number, bits, truth };

struct Arithmetic {
  Number number = Number::none;
  Meaning meaning = Meaning::number;
};

// result = left op right, for `count` items at any alignment. `result` may be either operand.
using Kernel = void (*)(const std::byte* left, const std::byte* right, std::byte* result,
                        std::size_t count);

// Both give the same bits.
enum class Instructions { portable, best };

// Null unless it is a predefined op that is defined on such items.
Kernel find_kernel(Op op, Arithmetic arithmetic, Instructions = Instructions::best);

}  // namespace mpix::core
