// The loops of the predefined ops. Each is written once, and compiled for every vector unit.
#include "core/datatype/arithmetic.hpp"

#include <array>
#include <cstring>
#include <type_traits>

#include "core/datatype/quadruple.hpp"

namespace mpix::core {
namespace {

template <class Real>
struct Complex {
  Real real, imaginary;

  Complex operator+(Complex other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

template <class Value, class Index>
struct Located {
  Value value;
  Index index;
};

template <class Value>
void load(Value& value, const std::byte* from) {
  std::memcpy(&value, from, sizeof value);
}
template <class Value>
void store(const Value& value, std::byte* to) {
  std::memcpy(to, &value, sizeof value);
}

// A pair's padding is not the message's, and after the last item it may not even exist.
template <class Value, class Index>
void load(Located<Value, Index>& pair, const std::byte* from) {
  using Pair = Located<Value, Index>;
  load(pair.value, from);
  load(pair.index, from + offsetof(Pair, index));
}
template <class Value, class Index>
void store(const Located<Value, Index>& pair, std::byte* to) {
  using Pair = Located<Value, Index>;
  store(pair.value, to);
  store(pair.index, to + offsetof(Pair, index));
}

template <Op op, class Value>
[[gnu::always_inline]] inline Value evaluate(Value left, Value right) {
  if constexpr (op == Op::max) {
    return right > left ? right : left;
  } else if constexpr (op == Op::min) {
    return right < left ? right : left;
  } else if constexpr (op == Op::sum) {
    return left + right;
  } else if constexpr (op == Op::prod && std::is_integral_v<Value>) {
    return 1U * left * right;  // a narrow factor would be promoted to int, and overflow
  } else if constexpr (op == Op::prod) {
    return left * right;
  } else if constexpr (op == Op::land) {
    return (left != 0) & (right != 0);
  } else if constexpr (op == Op::lor) {
    return (left != 0) | (right != 0);
  } else if constexpr (op == Op::lxor) {
    return (left != 0) != (right != 0);
  } else if constexpr (op == Op::band) {
    return left & right;
  } else if constexpr (op == Op::bor) {
    return left | right;
  } else if constexpr (op == Op::bxor) {
    return left ^ right;
  } else {
    if (op == Op::minloc ? left.value < right.value : left.value > right.value) return left;
    if (left.value == right.value && left.index < right.index) right.index = left.index;
    return right;
  }
}

template <Op op, class Value>
[[gnu::always_inline]] inline void loop(const std::byte* left, const std::byte* right,
                                        std::byte* result, std::size_t count) {
  // Buffers coincide or are apart, so no iteration depends on another.
#ifndef __clang__
#pragma GCC ivdep
#pragma GCC unroll 2
#endif
  for (std::size_t index = 0; index < count; ++index) {
    Value one, other;
    load(one, left + index * sizeof(Value));
    load(other, right + index * sizeof(Value));
    store(evaluate<op>(one, other), result + index * sizeof(Value));
  }
}

template <Op op, class Value>
void portable(const std::byte* left, const std::byte* right, std::byte* result, std::size_t count) {
  loop<op, Value>(left, right, result, count);
}

#ifdef __x86_64__
// Without FMA, whose rounding would differ from that of a peer on an older processor.
#define MPIX_WIDE_VECTORS [[gnu::target("avx2")]]
#define MPIX_WIDEST_VECTORS [[gnu::target("avx512f")]]
bool has_wide_vectors() { return __builtin_cpu_supports("avx2"); }
bool has_widest_vectors() { return __builtin_cpu_supports("avx512f"); }
#else
#define MPIX_WIDE_VECTORS
#define MPIX_WIDEST_VECTORS
bool has_wide_vectors() { return false; }
bool has_widest_vectors() { return false; }
#endif

template <Op op, class Value>
MPIX_WIDE_VECTORS void wide(const std::byte* left, const std::byte* right, std::byte* result,
                            std::size_t count) {
  loop<op, Value>(left, right, result, count);
}

// Only for sums of reals, in which no FMA can arise.
template <class Real>
MPIX_WIDEST_VECTORS void widest_sum(const std::byte* left, const std::byte* right,
                                    std::byte* result, std::size_t count) {
  loop<Op::sum, Real>(left, right, result, count);
}

struct Forms {
  Kernel portable = nullptr;
  Kernel wide = nullptr;
  Kernel widest = nullptr;
};

class KernelTable {
 public:
  constexpr KernelTable();

  const Forms& at(Number number, Op op) const {
    return rows_[static_cast<std::size_t>(number)][static_cast<std::size_t>(op)];
  }

 private:
  template <class Value, bool vectorised, Op... ops>
  constexpr void add(Number number) {
    auto& row = rows_[static_cast<std::size_t>(number)];
    if constexpr (vectorised) {
      ((row[static_cast<std::size_t>(ops)] = {portable<ops, Value>, wide<ops, Value>}), ...);
    } else {
      ((row[static_cast<std::size_t>(ops)] = {portable<ops, Value>, portable<ops, Value>}), ...);
    }
  }

  // Only comparisons see the sign. The rest is unsigned, and wraps round.
  template <class Signed>
  constexpr void add_integers(Number with_sign, Number without_sign) {
    for (const Number number : {with_sign, without_sign}) {
      add<std::make_unsigned_t<Signed>, true, Op::max, Op::min, Op::sum, Op::prod, Op::land,
          Op::lor, Op::lxor, Op::band, Op::bor, Op::bxor>(number);
    }
    add<Signed, true, Op::max, Op::min>(with_sign);
  }

  // The logical ops on reals are MPICH's extension.
  template <class Real, bool vectorised>
  constexpr void add_reals(Number number) {
    add<Real, vectorised, Op::max, Op::min, Op::sum, Op::prod>(number);
    if constexpr (vectorised)
      rows_[static_cast<std::size_t>(number)][static_cast<std::size_t>(Op::sum)].widest =
          widest_sum<Real>;
    add<Real, false, Op::land, Op::lor, Op::lxor>(number);
  }

  template <class Value, class Index>
  constexpr void add_pairs(Number number) {
    add<Located<Value, Index>, false, Op::minloc, Op::maxloc>(number);
  }

  using Row = std::array<Forms, static_cast<std::size_t>(Op::other)>;
  std::array<Row, static_cast<std::size_t>(Number::end)> rows_{};
};

constexpr KernelTable::KernelTable() {
  add_integers<std::int8_t>(Number::int8, Number::uint8);
  add_integers<std::int16_t>(Number::int16, Number::uint16);
  add_integers<std::int32_t>(Number::int32, Number::uint32);
  add_integers<std::int64_t>(Number::int64, Number::uint64);
  add<unsigned __int128, false, Op::land, Op::lor, Op::lxor>(Number::uint128);
  add<unsigned __int128, false, Op::sum, Op::prod, Op::band, Op::bor, Op::bxor>(Number::int128);
  add<__int128, false, Op::max, Op::min>(Number::int128);
#ifdef __FLT16_MAX__
  add_reals<_Float16, false>(Number::float16);
  add<Complex<_Float16>, false, Op::sum, Op::prod>(Number::complex16);
#endif
  add_reals<float, true>(Number::float32);
  add_reals<double, true>(Number::float64);
  add_reals<Quadruple, false>(Number::float128);
  add_reals<long double, false>(Number::long_double);
  add<Complex<float>, true, Op::sum, Op::prod>(Number::complex32);
  add<Complex<double>, true, Op::sum, Op::prod>(Number::complex64);
  add<Complex<Quadruple>, false, Op::sum, Op::prod>(Number::complex128);
  add<Complex<long double>, false, Op::sum, Op::prod>(Number::complex_long_double);
  add_pairs<short, int>(Number::short_int);
  add_pairs<int, int>(Number::int_int);
  add_pairs<long, int>(Number::long_int);
  add_pairs<float, int>(Number::float_int);
  add_pairs<double, int>(Number::double_int);
  add_pairs<long double, int>(Number::long_double_int);
  add_pairs<float, float>(Number::float_float);
  add_pairs<double, double>(Number::double_double);
}

constexpr KernelTable kernels;

bool allows(Meaning meaning, Op op) {
  switch (meaning) {
    case Meaning::bits: return op == Op::band || op == Op::bor || op == Op::bxor;
    case Meaning::truth: return op == Op::land || op == Op::lor || op == Op::lxor;
    default: return true;
  }
}

}  // namespace

Kernel find_kernel(Op op, Arithmetic arithmetic, Instructions instructions) {
  if (op == Op::other || !allows(arithmetic.meaning, op)) return nullptr;
  const Forms& forms = kernels.at(arithmetic.number, op);
  if (instructions == Instructions::portable || !has_wide_vectors()) return forms.portable;
  return forms.widest != nullptr && has_widest_vectors() ? forms.widest : forms.wide;
}

}  // namespace mpix::core
