// The standard ABI of MPI 5. Include core/abi/abi.hpp instead; mpich.hpp says what each name means.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "net/base.hpp"

namespace mpix::abi {

// ---- Handles ----

inline constexpr bool base_checks_handles = false;

using AnyHandle = const void*;
inline std::uintptr_t number_of(AnyHandle handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

// A handle is a pointer. The predefined ones lie in the first page, those of one kind together, and
// the rest are the base's choice. Ours are odd, so no object has such an address, and lie in a
// range that neither small indexes nor MPICH's integers reach. Each is its own integer form.
template <class Type, std::uintptr_t null_handle, std::uintptr_t predefined = 8>
struct HandleKind {
  using Handle = Type;

  // The rotation sends a value with other low bits out of range.
  static std::uint32_t index_of(Handle handle) {
    return std::min<std::uintptr_t>(std::rotr(number_of(handle) - origin - 3, 2), handle_indexes);
  }
  static Handle make(std::uint32_t index) {
    return reinterpret_cast<Handle>(origin + 3 + std::uintptr_t{4} * index);
  }
  static bool is_ours(Handle handle) { return index_of(handle) < handle_indexes; }

  static bool is_of_base(Handle handle) {
    return number_of(handle) - null_handle - 1 < predefined - 1 || is_allocated_by_base(handle);
  }
  static bool is_allocated_by_base(Handle handle) {
    return number_of(handle) >= 4096 && !is_ours(handle);
  }

  static int to_integer_handle(Handle handle) { return static_cast<int>(number_of(handle)); }
  static Handle from_integer_handle(int integer) {
    return reinterpret_cast<Handle>(std::intptr_t{integer});
  }

 protected:
  static constexpr std::uintptr_t origin = 0x04000000;
};

// MPIX_COMM_TWORLD and MPIX_COMM_PROCESS have the same values in every ABI.
struct Comm : HandleKind<MPI_Comm, 0x100> {
  static Handle make(std::uint32_t index) {
    return index < 3 ? reinterpret_cast<Handle>(origin + index) : HandleKind::make(index);
  }
  static bool is_ours(Handle handle) {
    return number_of(handle) - origin - 1 < 2 || HandleKind::is_ours(handle);
  }
};

// The pairs for MPI_MINLOC may have holes, so they are learnt from the base as its own types are.
struct Datatype : HandleKind<MPI_Datatype, 0x200, 0x100> {
  static bool is_allocated_by_base(Handle handle) {
    const bool pair = number_of(handle) - number_of(MPI_FLOAT_INT) < 6 && handle != MPI_2INT;
    return pair || HandleKind::is_allocated_by_base(handle);
  }
};

using File = HandleKind<MPI_File, 0x118>;
using Group = HandleKind<MPI_Group, 0x108>;
using Info = HandleKind<MPI_Info, 0x130>;
using Message = HandleKind<MPI_Message, 0x128>;
using Op = HandleKind<MPI_Op, 0x20, 0x20>;
using Request = HandleKind<MPI_Request, 0x180>;
using Win = HandleKind<MPI_Win, 0x110>;

// clang-format off
#define MPIX_HANDLE_CONVERSIONS(each)                   \
  each(Comm, MPI_Comm_toint, MPI_Comm_fromint)          \
  each(File, MPI_File_toint, MPI_File_fromint)          \
  each(Group, MPI_Group_toint, MPI_Group_fromint)       \
  each(Message, MPI_Message_toint, MPI_Message_fromint) \
  each(Request, MPI_Request_toint, MPI_Request_fromint) \
  each(Win, MPI_Win_toint, MPI_Win_fromint)
// clang-format on

constexpr bool is_own_split_type(int /*type*/) { return false; }

// ---- Datatypes and ops ----

inline constexpr std::size_t built_in_indexes = 256;
inline std::size_t built_in_index(MPI_Datatype handle) { return number_of(handle) & 0xff; }
inline MPI_Datatype unlike_built_in(std::size_t index) {
  return reinterpret_cast<MPI_Datatype>(index + 1);
}

// Fortran's default kinds have their usual sizes here, and start() checks them.
inline std::size_t built_in_size(MPI_Datatype handle) {
  // The value of a type of fixed size has this bit set, and holds the size's logarithm.
  if ((number_of(handle) & 0x40) != 0) return std::size_t{1} << (number_of(handle) >> 3 & 7);
  const auto is = [&](auto... types) { return ((handle == types) || ...); };
  if (is(MPI_PACKED, MPI_CHARACTER, MPI_C_BOOL, MPI_CXX_BOOL)) return 1;
  if (is(MPI_SHORT, MPI_UNSIGNED_SHORT)) return sizeof(short);
  if (is(MPI_INT, MPI_UNSIGNED, MPI_FLOAT, MPI_LOGICAL, MPI_INTEGER, MPI_REAL)) return 4;
  if (is(MPI_WCHAR)) return sizeof(wchar_t);
  if (is(MPI_LONG, MPI_UNSIGNED_LONG)) return sizeof(long);
  if (is(MPI_AINT)) return sizeof(MPI_Aint);
  if (is(MPI_LONG_DOUBLE)) return sizeof(long double);
  if (is(MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX)) return 2 * sizeof(long double);
  if (is(MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_2DOUBLE_PRECISION))
    return 16;
  return 8;
}

inline MPI_Datatype c_float16() { return MPI_DATATYPE_NULL; }
constexpr std::array<MPI_Datatype, 0> own_types_without_arithmetic() { return {}; }
constexpr int standard_combiner(int combiner) { return combiner; }

inline core::Op op_of(MPI_Op handle) {
  using enum core::Op;
  // In the order of their values, from MPI_OP_NULL to MPI_MAXLOC.
  static constexpr std::array ops{other, sum,   min,   max,   prod,  other, other,  other, band,
                                  bor,   bxor,  other, other, other, other, other,  land,  lor,
                                  lxor,  other, other, other, other, other, minloc, maxloc};
  const std::uintptr_t index = number_of(handle) - number_of(MPI_OP_NULL);
  return index < ops.size() ? ops[index] : other;
}

// ---- Statuses ----

// MPI_STATUS_IGNORE is null.
inline bool is_status_argument(const MPI_Status* /*status*/) { return true; }

// The hidden fields are the base's to lay out. Most keep a small count in one of them as it is, and
// start() looks for that one, so that the common status needs no call.
struct HiddenFields {
  using Words = std::array<int, std::extent_v<decltype(MPI_Status::MPI_internal)>>;

  [[gnu::cold]] static Words from_base(std::uint64_t bytes, bool cancelled) {
    MPI_Status status{};
    MPIX_BASE(Status_set_elements_c)(&status, MPI_BYTE, static_cast<MPI_Count>(bytes));
    MPIX_BASE(Status_set_cancelled)(&status, cancelled ? 1 : 0);
    return std::to_array(status.MPI_internal);
  }

  Words with_count(int bytes) const {
    Words words = empty;
    words[place_of_count] = bytes;
    return words;
  }

  void learn() {
    constexpr int sample = 0x7654321f;
    empty = from_base(0, false);
    const Words expected = from_base(sample, false);
    for (place_of_count = 0; place_of_count < empty.size(); ++place_of_count) {
      if (with_count(sample) == expected) return;
    }
    small_counts = 0;
  }

  Words empty{};
  std::size_t place_of_count = 0;
  std::uint64_t small_counts = 1U << 31;
};
[[gnu::visibility("hidden")]] inline constinit HiddenFields hidden_fields;

inline void write_hidden_fields(MPI_Status& status, std::uint64_t bytes, bool cancelled) {
  const HiddenFields::Words words = bytes < hidden_fields.small_counts && !cancelled
                                        ? hidden_fields.with_count(static_cast<int>(bytes))
                                        : HiddenFields::from_base(bytes, cancelled);
  std::copy(words.begin(), words.end(), status.MPI_internal);
}

// ---- Error codes ----

inline int class_of(int code) {
  int error_class = code & error_class_bits;
  const bool of_base = code > error_class_bits && code < last_predefined_error;
  if (of_base && !index_in_error_code(code)) MPIX_BASE(Error_class)(code, &error_class);
  return error_class;
}

// ---- Keyvals ----

inline bool stands_for_dup_function(std::uintptr_t callback) {
  return callback == reinterpret_cast<std::uintptr_t>(MPI_COMM_DUP_FN);
}

constexpr std::optional<int> predefined_keyval(int keyval) {
  if (keyval < MPI_TAG_UB || keyval > MPI_UNIVERSE_SIZE) return {};
  return keyval;
}
constexpr std::optional<int> predefined_window_keyval(int keyval) {
  if (keyval < MPI_WIN_BASE || keyval > MPI_WIN_MODEL) return {};
  return keyval;
}

// ---- The base ----

inline constexpr const char* name = "the standard ABI";

inline bool is_abi_of(void* library) {
  auto* const get_version =
      reinterpret_cast<decltype(PMPI_Abi_get_version)*>(dlsym(library, "PMPI_Abi_get_version"));
  int major = -1;
  int minor = -1;
  // MPICH answers alike in both of its libraries, but only that of its own ABI has this function.
  return get_version != nullptr && get_version(&major, &minor) == MPI_SUCCESS &&
         major == MPI_ABI_VERSION && dlsym(library, "MPIR_Dup_fn") == nullptr;
}

inline std::string start() {
  hidden_fields.learn();
  MPI_Info fortran = MPI_INFO_NULL;
  MPIX_BASE(Abi_get_fortran_info)(&fortran);
  if (fortran == MPI_INFO_NULL) return {};
  std::string complaint;
  for (const auto& [key, type] :
       {std::pair{"mpi_logical_size", MPI_LOGICAL}, std::pair{"mpi_integer_size", MPI_INTEGER},
        std::pair{"mpi_real_size", MPI_REAL},
        std::pair{"mpi_double_precision_size", MPI_DOUBLE_PRECISION}}) {
    std::array<char, 16> size{};
    int length = size.size();
    int found = 0;
    MPIX_BASE(Info_get_string)(fortran, key, &length, size.data(), &found);
    const std::string usual = std::to_string(built_in_size(type));
    if (found != 0 && usual != size.data())
      complaint =
          std::string("the base's ") + key + " is " + size.data() + ", but must be " + usual;
  }
  MPIX_BASE(Info_free)(&fortran);
  return complaint;
}

}  // namespace mpix::abi
