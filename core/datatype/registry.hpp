// Follows the life of the base's datatype handles, so that a bad one is recognised without asking
// the base, which would raise the error on its own MPI_COMM_WORLD. Each function is told of a call
// that succeeded, except `note_free`, which comes first.
#pragma once

#include <mpi.h>

#include <span>

#include "core/datatype/datatype.hpp"

namespace mpix::core {

// Whether the handle is known to be a datatype, committed or not, that the base has not freed.
bool is_live_datatype(MPI_Datatype handle);
// Null for any other handle.
const Datatype* find_predefined_datatype(MPI_Datatype handle);

void note_constructed(MPI_Datatype handle);
void note_committed(MPI_Datatype handle);
// From MPI_Type_create_f90_*: committed, never freed, and fit for predefined ops.
void note_parameterised(MPI_Datatype handle);
// MPI_Type_get_contents gives the user another reference to each part of `parent`.
void note_contents(MPI_Datatype parent, const MPI_Datatype* parts);

// False if operations still hold the type. The user's reference then passes to them, and the base
// must not be told yet.
[[nodiscard]] bool note_free(MPI_Datatype handle);

}  // namespace mpix::core
