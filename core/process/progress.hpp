// Keeps the process's endpoints, and sees to those that no thread drives.
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "net/card.hpp"

namespace mpix::core {

class Endpoint;

inline constexpr std::chrono::milliseconds longest_tick{10};

// The progress thread runs while one of these lives, and for good once an endpoint is watched.
class ProgressThreadUse {
 public:
  ProgressThreadUse();
  ~ProgressThreadUse();
  ProgressThreadUse(const ProgressThreadUse&) = delete;
  ProgressThreadUse& operator=(const ProgressThreadUse&) = delete;
};
// From now on the endpoint is polled when it is neglected, and closed once it has retired and
// drained.
void watch(std::shared_ptr<Endpoint> endpoint);

// Every endpoint that is not closed yet, in the order of creation.
std::vector<std::shared_ptr<Endpoint>> watched_endpoints();
// Null if there is none. The pointer keeps the endpoint's doorbell valid, but delays its closing.
std::shared_ptr<Endpoint> find_endpoint(net::Address address);

// An endpoint's last communicator has gone. May be called under that endpoint's lock.
void note_retirement();
// Closes the retired endpoints that have drained, and returns how many are left.
std::size_t close_retired();

// For waiting threads, which hold no lock. Each says whether it found work.
bool help_others(const Endpoint* own);
bool serve_base();
// Whether the base is moving a large message, which goes only as fast as it is served.
bool base_is_hauling();

// For MPI_Finalize, which would free what such a thread uses.
void check_nobody_waits();

bool progress_thread_runs();
// No thread of ours may enter the base once it has begun to finalize.
void stop_progress_thread();
void close_all_endpoints();

}  // namespace mpix::core
