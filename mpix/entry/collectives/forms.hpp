// Makes the six entry points of a collective from one function that lists its arguments.
#pragma once

#include "core/collectives/collectives.hpp"
#include "core/diagnosis/collective_check.hpp"
#include "mpix/entry/infos.hpp"
#include "mpix/entry/on_communicator.hpp"

namespace mpix::entry {

// For `Arguments list(parameters...)`. The standard has the communicator after those parameters.
// Arguments have two members, which take the communicator. operation() checks them. run_at_once()
// is a shorter way for the blocking form, which leaves whatever is unusual or wrong to the full
// one, and says whether it has done the job.
template <auto list>
struct Forms;

template <class Arguments, class... Parameters, Arguments (*list)(Parameters...)>
struct Forms<list> {
  static void blocking(Parameters... arguments, Communicator& communicator) {
    if (!list(arguments...).run_at_once(communicator)) in_full(arguments..., communicator);
  }
  [[gnu::noinline]] static void in_full(Parameters... arguments, Communicator& communicator) {
    perform(communicator, checked(communicator, arguments...));
  }

  static void nonblocking(Parameters... arguments, Communicator& communicator,
                          MPI_Request* request) {
    MPI_Request& handle = required(request, "request");
    handle = launch(communicator, collective(communicator, checked(communicator, arguments...)))
                 .handle();
  }

  static void persistent(Parameters... arguments, Communicator& communicator, MPI_Info hints,
                         MPI_Request* request) {
    MPI_Request& handle = required(request, "request");
    check_info(hints);
    handle = persistent_collective(communicator, checked(communicator, arguments...)).handle();
  }

  // Inlined, its handler would lie outside the entry point, whose name the check looks for.
  [[gnu::noinline]] static core::Operation checked(Communicator& communicator,
                                                   Parameters... arguments) {
    try {
      return list(arguments...).operation(communicator);
    } catch (const core::Error& error) {
      if (core::checking) core::report_bad_collective(communicator, error.error_class());
      throw;
    }
  }
};

}  // namespace mpix::entry

// The arities are those of the blocking, nonblocking and persistent calls.
#define MPIX_FORMS(ENTRY, name, nonblocking_name, list, arity, with_request, with_info) \
  ENTRY(name, arity, OnCommunicator<Forms<list>::blocking>)                             \
  ENTRY(nonblocking_name, with_request, OnCommunicator<Forms<list>::nonblocking>)       \
  ENTRY(name##_init, with_info, ReadsInfo<(arity), OnCommunicator<Forms<list>::persistent>>)

#define MPIX_COLLECTIVE(...) MPIX_FORMS(MPIX_ENTRY_WITH_LARGE, __VA_ARGS__)
