// Converts handles to integers and back. These calls return no error code, so they have no route.
#include "mpix/entry/entry.hpp"

#define MPIX_CONVERSIONS(Kind, to_integer, from_integer)                                           \
  extern "C" MPIX_EXPORT int P##to_integer(MPI_##Kind handle) {                                    \
    using mpix::abi::Kind;                                                                         \
    return Kind::is_ours(handle) ? Kind::to_integer_handle(handle)                                 \
                                 : MPIX_BASE_SYMBOL(P##to_integer)(handle);                        \
  }                                                                                                \
  extern "C" MPIX_EXPORT MPI_##Kind P##from_integer(int integer) {                                 \
    using mpix::abi::Kind;                                                                         \
    const MPI_##Kind handle = Kind::from_integer_handle(integer);                                  \
    return Kind::is_ours(handle) ? handle : MPIX_BASE_SYMBOL(P##from_integer)(integer);            \
  }                                                                                                \
  extern "C" MPIX_EXPORT int to_integer(MPI_##Kind) __attribute__((weak, alias("P" #to_integer))); \
  extern "C" MPIX_EXPORT MPI_##Kind from_integer(int)                                              \
      __attribute__((weak, alias("P" #from_integer)));

MPIX_HANDLE_CONVERSIONS(MPIX_CONVERSIONS)
