// The attributes on the base's MPI_COMM_SELF and MPI_COMM_WORLD. The base would delete them when it
// has turned its locks off, and so no thread could serve the endpoints that their callbacks use.
#pragma once

#include <mpi.h>

namespace mpix::core {

// Other communicators than those two are ignored.
void note_final_attribute(MPI_Comm handle, int keyval);
void forget_final_attribute(MPI_Comm handle, int keyval);

// The latest first. Returns the base's code for the first callback that fails, and stops there.
int delete_final_attributes(MPI_Comm handle);

}  // namespace mpix::core
