// The one copy of the inlined send and receive paths that all collectives and constructors share.
// tests/scale/ links its own in their place, to simulate the other processes of a job.
#pragma once

#include "core/messages/tasks.hpp"

namespace mpix::core::collectives {

Pending send_part(Communicator& communicator, const Buffer& data, const Partner& to);
Pending receive_part(Communicator& communicator, const Buffer& into, const Partner& from);

}  // namespace mpix::core::collectives
