// Under MPIX_BIND=core, the processes of a node agree on which cores are whose.
#pragma once

#include <mpi.h>

#include "core/runtime.hpp"

namespace mpix::core {

// Collective over `world`. Returns the hardware threads that this process keeps, and if it
// `binds`, lets its threads be bound to them from now on.
std::vector<int> claim_cores(MPI_Comm world, const JobPlace& place, bool binds);

}  // namespace mpix::core
