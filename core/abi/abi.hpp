// The base's binary interface. Outside this folder, handles, statuses, error codes and keyvals are
// opaque: code may copy and compare them, and asks the functions in mpix::abi for anything else.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace mpix::core {

// The predefined ops of reductions.
enum class Op : std::uint8_t {
  max,
  min,
  sum,
  prod,
  land,
  band,
  lor,
  bor,
  lxor,
  bxor,
  minloc,
  maxloc,
  other,  // a user's op, or a handle that is none
};

}  // namespace mpix::core

namespace mpix::abi {

// How many handles of one kind we can issue.
inline constexpr std::uint32_t handle_indexes = 1U << 26;

// Our error codes have MPICH's layout on every base, since one may pass through the base as a
// callback's result. The class is in the low 7 bits, and a message number in bits 8-18. No message
// has all those bits set, which leaves bits 19-29 for an index of ours.
inline constexpr int error_indexes = 2048;
inline constexpr int error_class_bits = 0x7f;
inline constexpr int our_error_marker = 0x7ff00;
// Codes that a program adds lie above this one.
inline constexpr int last_predefined_error = 0x3fffffff;

constexpr int make_error_code(int error_class, int index) {
  return index << 19 | our_error_marker | error_class;
}
// Nothing for a code that make_error_code() did not give.
constexpr std::optional<int> index_in_error_code(int code) {
  if (code <= 0 || code >= last_predefined_error || (code & our_error_marker) != our_error_marker)
    return {};
  return code >> 19;
}

// The values of classes and codes that a rank adds. Each holds a valid class where MPICH reads one.
inline constexpr int first_added_error = last_predefined_error + 1 + MPI_ERR_OTHER;
inline constexpr int added_error_step = 256;

}  // namespace mpix::abi

// One header for each ABI, which defines the same names.
#ifdef MPICH_VERSION
#include "core/abi/mpich.hpp"
#else
#include "core/abi/standard.hpp"
#endif
