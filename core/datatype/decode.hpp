// Asks the base how a datatype was built, and turns the answer into a layout.
#pragma once

#include <mpi.h>

#include "core/datatype/datatype.hpp"
#include "core/datatype/layout.hpp"

namespace mpix::core {

struct DecodedType {
  Piece layout;
  MPI_Datatype element;  // the predefined type of all its data, or else MPI_DATATYPE_NULL
};

// The handle must be valid, or the base raises an error of its own.
DecodedType decode_datatype(MPI_Datatype handle, LayoutStore& store);
Bounds query_bounds(MPI_Datatype handle);

struct TypeEnvelope {
  MPI_Count integers = 0;
  MPI_Count addresses = 0;
  MPI_Count counts = 0;
  MPI_Count datatypes = 0;
  int combiner = 0;

  explicit TypeEnvelope(MPI_Datatype handle);
  // False for named types and Fortran's parameterised ones, which are never freed.
  bool derived() const;
  // The base's MPI_Type_get_contents, into arrays of the sizes above.
  void read_contents(MPI_Datatype handle, int* to_integers, MPI_Aint* to_addresses,
                     MPI_Count* to_counts, MPI_Datatype* to_datatypes) const;
};

}  // namespace mpix::core
