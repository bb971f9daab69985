// What each endpoint did: for MPIX_STATS, kept from its closing until finalize, and for MPI_T.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mpix::core {

class Endpoint;

struct Figure {
  enum class Kind { events, bytes, maximum };

  std::string name;
  std::uint64_t value = 0;
  Kind kind = Kind::events;
  std::string help;
};

// Always the same figures in the same order, and all zero without an endpoint. Hold its lock.
std::vector<Figure> figures_of(Endpoint* endpoint);

// For an endpoint that no other thread can reach any more.
void record_statistics(Endpoint& endpoint);

// Once all endpoints are closed: a line for each on standard error.
void print_statistics();

}  // namespace mpix::core
