// The users' attributes on the base's communicators. MPICH does not lock its lists, and a lock
// around its calls would be held in users' callbacks. So they are kept here, and the base has one
// attribute of ours on each such communicator, whose callbacks copy and delete them all.
#pragma once

#include "core/communicator/attributes.hpp"

namespace mpix::core {

// For a valid handle. The result lives as long as the communicator.
Attributes& attributes_of_base(MPI_Comm handle);
// Null if the communicator has never had any.
Attributes* find_attributes_of_base(MPI_Comm handle);

}  // namespace mpix::core
