// The base's binary interface. Outside this folder, handles, statuses, error codes and keyvals are
// opaque: code may copy and compare them, and asks the functions in mpix::abi for anything else.
#pragma once

#include <mpi.h>

#include <cstdint>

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

// One header for each ABI, which defines the same names.
#include "core/abi/mpich.hpp"
