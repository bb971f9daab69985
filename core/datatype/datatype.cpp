// The built-in datatypes, which need no running base.
#include "core/datatype/datatype.hpp"

#include <bit>
#include <initializer_list>
#include <type_traits>

namespace mpix::core {
namespace {

constexpr Number by_size(Number narrowest, std::size_t multiple) {
  return static_cast<Number>(static_cast<int>(narrowest) + std::countr_zero(multiple));
}

class BuiltIn {
 public:
  BuiltIn() {
    for (std::size_t index = 0; index < table.size(); ++index)
      table[index] = Datatype(abi::unlike_built_in(index), 0);

    add_integers(Number::int8, Meaning::number,
                 {MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT8_T,
                  MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_INTEGER, MPI_INTEGER1, MPI_INTEGER2,
                  MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16, MPI_AINT, MPI_OFFSET, MPI_COUNT});
    add_integers(Number::uint8, Meaning::number,
                 {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
                  MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T});
    add_integers(Number::uint8, Meaning::truth, {MPI_LOGICAL, MPI_C_BOOL, MPI_CXX_BOOL});
    add_integers(Number::uint8, Meaning::bits, {MPI_BYTE});
    add(std::is_signed_v<char> ? Number::int8 : Number::uint8, {MPI_CHAR, MPI_CHARACTER});
    add(Number::float16, {abi::c_float16()});
    add(Number::float32, {MPI_FLOAT, MPI_REAL, MPI_REAL4});
    add(Number::float64, {MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8});
    add(Number::float128, {MPI_REAL16});
    add(Number::long_double, {MPI_LONG_DOUBLE});
    add(Number::complex32, {MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX, MPI_COMPLEX8});
    add(Number::complex64,
        {MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX16});
    add(Number::complex128, {MPI_COMPLEX32});
    add(Number::complex_long_double, {MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX});
    add(Number::int_int, {MPI_2INT, MPI_2INTEGER});
    add(Number::float_float, {MPI_2REAL});
    add(Number::double_double, {MPI_2DOUBLE_PRECISION});
    add(Number::none, {MPI_WCHAR, MPI_PACKED});
    for (const MPI_Datatype handle : abi::own_types_without_arithmetic())
      add(Number::none, {handle});
#ifdef MPI_LOGICAL1
    add_integers(Number::uint8, Meaning::truth,
                 {MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4, MPI_LOGICAL8, MPI_LOGICAL16});
#endif
#ifdef MPI_REAL2
    add(Number::float16, {MPI_REAL2});
    add(Number::complex16, {MPI_COMPLEX4});
#endif
  }

  std::array<Datatype, abi::built_in_indexes> table;

 private:
  // A type that the base was built without is MPI_DATATYPE_NULL.
  void add(Number number, std::initializer_list<MPI_Datatype> handles,
           Meaning meaning = Meaning::number) {
    for (const MPI_Datatype handle : handles) {
      if (handle != MPI_DATATYPE_NULL)
        table[abi::built_in_index(handle)] =
            Datatype(handle, abi::built_in_size(handle), {number, meaning});
    }
  }

  void add_integers(Number narrowest, Meaning meaning,
                    std::initializer_list<MPI_Datatype> handles) {
    for (const MPI_Datatype handle : handles)
      add(by_size(narrowest, abi::built_in_size(handle)), {handle}, meaning);
  }
};

}  // namespace

const std::array<Datatype, abi::built_in_indexes> built_in_datatypes = BuiltIn().table;

Datatype::Datatype(MPI_Datatype handle, const Piece& layout, Bounds bounds, Arithmetic arithmetic)
    : handle_(handle),
      gapless_(layout.is_run()),
      arithmetic_(arithmetic),
      size_(layout.size()),
      bounds_(bounds),
      layout_(&layout) {
  const auto size = static_cast<std::ptrdiff_t>(size_);
  dense_ = size == 0 || (gapless_ && bounds.extent == size);
  // The base lets empty blocks widen the true bounds; the data must start at ours.
  if (gapless_) bounds_ = {bounds.extent, layout.offset, size, bounds.lower_bound};
}

}  // namespace mpix::core
