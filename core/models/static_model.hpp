// The static model: one set of endpoints for the whole job, to which threads attach.
#pragma once

#include "core/models/creation.hpp"
#include "core/models/resolve.hpp"

namespace mpix::core {

// Collective over MPI_COMM_WORLD. Endpoints are then numbered from 0 to the count asked for.
void create_static_endpoints(const Parent& world, const CreationArguments& arguments);

void attach_thread(int endpoint);
void detach_thread(int endpoint);

// For the thread in MPI_Finalize, whatever it holds. Without static endpoints they do nothing.
void become_ur_endpoint();
// The callbacks on each endpoint's own MPI_COMM_SELF run as that endpoint.
void delete_static_self_attributes();

// MPIX_COMM_TWORLD or MPIX_COMM_PROCESS for a thread with no endpoint. Throws for all but its size.
Communicator& resolve_unattached(MPI_Comm handle, Use use);

}  // namespace mpix::core
