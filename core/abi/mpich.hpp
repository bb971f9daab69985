// MPICH's ABI, which MVAPICH, Intel MPI and Cray MPI share. Include core/abi/abi.hpp instead.
#pragma once

#include <dlfcn.h>

#include <array>

// A base of another ABI lacks these variables. The library must still load, in order to say so.
#pragma weak MPI_UNWEIGHTED
#pragma weak MPI_WEIGHTS_EMPTY
#pragma weak MPI_T_PVAR_ALL_HANDLES

namespace mpix::abi {

// ---- The base ----

inline constexpr const char* name = "MPICH's ABI";

// For a library that dlopen has opened. Every one with this ABI has the function behind MPI_DUP_FN.
inline bool is_abi_of(void* library) { return dlsym(library, "MPIR_Dup_fn") != nullptr; }

// Called when the base has been initialised. Returns the reason why it cannot be used, if any.
inline std::string start() { return {}; }

// ---- Handles ----

// Whether the base raises an error for a value that is no handle, and does not follow it.
inline constexpr bool base_checks_handles = true;

// A handle is an int: two bits say where the object lies, four its kind, and the rest its index.
// MPICH never issues a null handle plus a non-zero index, so those values are ours.
template <class Type, int null_handle>
struct HandleKind {
  using Handle = Type;

  // At least `handle_indexes` for a handle of the base's. No object has that of the null handle.
  static constexpr std::uint32_t index_of(Handle handle) {
    return static_cast<std::uint32_t>(handle) - static_cast<std::uint32_t>(null_handle);
  }
  static constexpr Handle make(std::uint32_t index) {
    return null_handle + static_cast<int>(index);
  }
  // Whether the value is in our range. It may still be stale.
  static constexpr bool is_ours(Handle handle) { return index_of(handle) - 1 < handle_indexes - 1; }

  // Whether the base could have issued the value, for a built-in object or another.
  static constexpr bool is_of_base(Handle handle) {
    return (handle & 0x3c000000) == null_handle && static_cast<std::uint32_t>(handle) >> 30 != 0;
  }
  static constexpr bool is_allocated_by_base(Handle handle) {
    return handle < 0 && is_of_base(handle);
  }
};

using Comm = HandleKind<MPI_Comm, MPI_COMM_NULL>;
using Datatype = HandleKind<MPI_Datatype, MPI_DATATYPE_NULL>;
using Group = HandleKind<MPI_Group, MPI_GROUP_NULL>;
using Info = HandleKind<MPI_Info, MPI_INFO_NULL>;
using Message = HandleKind<MPI_Message, MPI_MESSAGE_NULL>;
using Op = HandleKind<MPI_Op, MPI_OP_NULL>;
using Request = HandleKind<MPI_Request, MPI_REQUEST_NULL>;
using Win = HandleKind<MPI_Win, MPI_WIN_NULL>;

// A file's handle is a pointer, and its Fortran form is a small index. Ours are large odd numbers,
// the same in both forms, since MPICH passes a Fortran error handler the address of the C form.
struct File {
  using Handle = MPI_File;

  static std::uint32_t index_of(Handle handle) {
    return is_ours(handle) ? (reinterpret_cast<std::uintptr_t>(handle) ^ mark) >> 1
                           : handle_indexes;
  }
  static Handle make(std::uint32_t index) { return reinterpret_cast<Handle>(mark | index << 1); }
  static bool is_ours(Handle handle) {
    return (reinterpret_cast<std::uintptr_t>(handle) &
            ~std::uintptr_t{(handle_indexes - 1) << 1}) == mark;
  }
  // For handles of ours. No other integer gives one.
  static int to_integer_handle(Handle handle) {
    return static_cast<int>(reinterpret_cast<std::uintptr_t>(handle));
  }
  static Handle from_integer_handle(int integer) {
    return reinterpret_cast<Handle>(std::intptr_t{integer});
  }

 private:
  static constexpr std::uintptr_t mark = 0x70000001;
};

// Calls each(kind, to integer, from integer) for the conversions that the base would get wrong on a
// handle of ours. The other kinds are integers already.
#if MPI_VERSION >= 5
#define MPIX_HANDLE_CONVERSIONS(each) \
  each(File, MPI_File_c2f, MPI_File_f2c) each(File, MPI_File_toint, MPI_File_fromint)
#else
#define MPIX_HANDLE_CONVERSIONS(each) each(File, MPI_File_c2f, MPI_File_f2c)
#endif

// Whether the base knows this type of split, which is not the standard's.
constexpr bool is_own_split_type(int type) { return type == MPIX_COMM_TYPE_NEIGHBORHOOD; }

// Holds the handle of any object that has attributes, and is passed as that handle would be.
using AnyHandle = int;

// The handle's value, for printing.
constexpr std::uintptr_t number_of(AnyHandle handle) { return static_cast<unsigned>(handle); }
inline std::uintptr_t number_of(MPI_File handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

// ---- Datatypes and ops ----

// Built-in datatypes differ in this index. Any other handle gives some index too.
inline constexpr std::size_t built_in_indexes = 256;
constexpr std::size_t built_in_index(MPI_Datatype handle) { return handle & 0xff; }
// A value whose index is not this one.
constexpr MPI_Datatype unlike_built_in(std::size_t index) { return static_cast<int>(index + 1); }
constexpr std::size_t built_in_size(MPI_Datatype handle) { return handle >> 8 & 0xff; }

// The built-in types that are not the standard's. One that is absent is MPI_DATATYPE_NULL.
constexpr MPI_Datatype c_float16() { return MPIX_C_FLOAT16; }
constexpr auto own_types_without_arithmetic() {
#ifdef MPIX_BFLOAT16
  return std::array{MPI_LB, MPI_UB, MPIX_BFLOAT16};
#else
  return std::array{MPI_LB, MPI_UB};
#endif
}

// The constructors that MPI 3.0 removed have combiners of their own.
constexpr int standard_combiner(int combiner) {
  switch (combiner) {
    case MPI_COMBINER_HVECTOR_INTEGER: return MPI_COMBINER_HVECTOR;
    case MPI_COMBINER_HINDEXED_INTEGER: return MPI_COMBINER_HINDEXED;
    case MPI_COMBINER_STRUCT_INTEGER: return MPI_COMBINER_STRUCT;
    default: return combiner;
  }
}

constexpr core::Op op_of(MPI_Op handle) {
  static_assert(MPI_MAXLOC - MPI_MAX == static_cast<int>(core::Op::maxloc));
  return handle >= MPI_MAX && handle <= MPI_MAXLOC ? static_cast<core::Op>(handle - MPI_MAX)
                                                   : core::Op::other;
}

// ---- Statuses ----

// MPI_STATUS_IGNORE is not null here, so a null pointer is a mistake.
inline bool is_status_argument(const MPI_Status* status) { return status != nullptr; }

inline void write_hidden_fields(MPI_Status& status, std::uint64_t bytes, bool cancelled) {
  status.count_lo = static_cast<int>(bytes);
  status.count_hi_and_cancelled = static_cast<int>(bytes >> 32 << 1) | int{cancelled};
}

// ---- Error codes ----

constexpr int class_of(int code) { return code & error_class_bits; }

// ---- Keyvals ----

// Whether a copy callback is a number that stands for MPI_DUP_FN. Here that is a function.
constexpr bool stands_for_dup_function(std::uintptr_t /*callback*/) { return false; }

// The C spelling of a predefined keyval. Fortran's are one above C's.
constexpr std::optional<int> predefined_keyval(int keyval) {
  if (keyval < MPI_TAG_UB || keyval > MPI_APPNUM + 1) return {};
  return keyval - (keyval - MPI_TAG_UB) % 2;
}
constexpr std::optional<int> predefined_window_keyval(int keyval) {
  if (keyval < MPI_WIN_BASE || keyval > MPI_WIN_MODEL + 1) return {};
  return keyval - (keyval - MPI_WIN_BASE) % 2;
}

}  // namespace mpix::abi
