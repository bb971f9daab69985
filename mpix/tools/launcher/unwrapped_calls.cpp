// Returns the errors of the calls that the library leaves to the base. The base raises those on a
// handler that passes them to the rank's, and bases after MPICH 4.0 then return MPI_SUCCESS.
#include <mpix/launch.h>

#include "mpix/entry/entry.hpp"

#if MPIX_MPICH_VERSION >= 40100000
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace mpix::launcher {
namespace {

struct Unwrapped {
  template <class Base, class... Arguments>
  static int route(entry::Call /*call*/, Base /*base*/, Arguments... arguments) {
    MPIX_Launch_take_error();
    const int code = Base::plainly(arguments...);
    const int raised = MPIX_Launch_take_error();
    return code != MPI_SUCCESS ? code : raised;
  }
};

}  // namespace

#define UNWRAPPED(name, arity) MPIX_ENTRY_NAMED(name, arity, Unwrapped)
#include "unwrapped_calls.inc"

}  // namespace mpix::launcher
#endif
