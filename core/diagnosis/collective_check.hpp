// Compares the arguments of a collective's ranks, for MPIX_CHECK.
#pragma once

#include "core/collectives/check.hpp"

namespace mpix::core {

CollectiveCheck::Pointer make_collective_check(Communicator& communicator,
                                               const Operation& operation, Form form,
                                               int error_class);

// For a call whose own arguments are wrong, and which fails at once: fails the other ranks' calls.
void report_bad_collective(Communicator& communicator, int error_class);

}  // namespace mpix::core
