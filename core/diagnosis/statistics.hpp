// MPIX_STATS: what each endpoint did, kept from its closing until finalize.
#pragma once

namespace mpix::core {

class Endpoint;

// For an endpoint that no other thread can reach any more.
void record_statistics(Endpoint& endpoint);

// Once all endpoints are closed: a line for each on standard error.
void print_statistics();

}  // namespace mpix::core
