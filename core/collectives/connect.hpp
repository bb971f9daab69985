// Gives a rank its place on a lane, in the first collective that uses that lane.
#pragma once

#include "core/collectives/invocation.hpp"

namespace mpix::core::collectives {

// Connects call.sync. It waits for the other ranks only if a team has to map shared memory. Where
// that fails, teams end at the process on all nodes, and so the lane's order of reductions differs.
Task connect(Invocation call);

// For a rank that is a team of its own.
void connect_alone(TeamSync& sync, const Communicator& communicator);

}  // namespace mpix::core::collectives
