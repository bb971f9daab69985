// What the other calls on datatypes, and the end of a rank, mean for datatypes' attributes.
#pragma once

#include <mpi.h>

namespace mpix::entry {

// Runs the copy callbacks, and throws their failure.
void copy_datatype_attributes(MPI_Datatype original, MPI_Datatype duplicate);

// Whenever the type goes, its delete callbacks run as the rank that calls this.
void note_freeing_rank(MPI_Datatype handle);

// For a rank of mpix-run in MPI_Finalize: runs the delete callbacks that are still due.
void finish_datatypes_of_rank();

}  // namespace mpix::entry
