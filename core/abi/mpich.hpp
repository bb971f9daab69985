// MPICH's ABI, which MVAPICH, Intel MPI and Cray MPI share. Include core/abi/abi.hpp instead.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace mpix::abi {

// ---- Handles ----

// How many handles of one kind we can issue.
inline constexpr std::uint32_t handle_indexes = 1U << 26;

// A handle is an int: two bits say where the object lies, four its kind, and the rest its index.
// MPICH never issues a null handle plus a non-zero index, so those values are ours.
template <class Type, int null_handle>
struct HandleKind {
  using Handle = Type;

  // At least `handle_indexes` for a handle of the base's, and 0 for the null handle.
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
  // Numbers the objects that the base allocates, densely and below `base_slots`.
  static constexpr std::size_t base_slots = 2 * handle_indexes;
  static constexpr std::size_t base_slot_of(Handle handle) {
    return (handle & (handle_indexes - 1)) * 2 + (handle >> 30 & 1);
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

// A code has its class in the low 7 bits, and a message number in bits 8-18. No message has all
// those bits set, which leaves bits 19-29 for an index of ours.
inline constexpr int error_indexes = 2048;
inline constexpr int our_error_marker = 0x7ff00;

constexpr int class_of(int code) { return code & 0x7f; }
constexpr int make_error_code(int error_class, int index) {
  return index << 19 | our_error_marker | error_class;
}
// Nothing for a code that make_error_code() did not give.
constexpr std::optional<int> index_in_error_code(int code) {
  if (code <= 0 || code >= MPI_ERR_LASTCODE || (code & our_error_marker) != our_error_marker)
    return {};
  return code >> 19;
}

// The values of classes and codes that a rank adds. One may pass through the base, as a callback's
// result does, so each holds a valid class where the base reads one.
inline constexpr int first_added_error = MPI_ERR_LASTCODE + 1 + MPI_ERR_OTHER;
inline constexpr int added_error_step = 256;

// ---- Keyvals ----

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
