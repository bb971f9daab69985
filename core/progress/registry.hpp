// Owns the process's endpoints, and finds those that have work which no thread is doing.
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "net/transports.hpp"

namespace mpix::core {

class Endpoint;

// An endpoint with work that has not been polled for this long is neglected.
inline constexpr std::chrono::microseconds neglect{100};

// The endpoint takes over one share of the quota. It is closed once it has retired and drained.
Endpoint& add_endpoint(net::Ports ports, int home);

// Every endpoint that is not closed yet, in the order of creation.
std::vector<std::shared_ptr<Endpoint>> all_endpoints();
std::size_t count_endpoints();
// Null if there is none. The pointer keeps the endpoint's doorbell valid, but delays its closing.
std::shared_ptr<Endpoint> find_endpoint(net::Address address);

// Closes the retired endpoints that have drained, and returns how many are left.
std::size_t close_retired();
void close_all_endpoints();

struct Visits {
  bool worked = false;
  bool undecided = false;  // an endpoint has work, and it is too early to call it neglected
};
// For the progress thread: polls every neglected endpoint.
Visits visit_neglected();
// For the progress thread: a peer has waited for this endpoint long enough.
void count_as_neglected(net::Address address);
// For a waiting thread, which holds no lock: polls a few. Says whether it found work.
bool help_others(const Endpoint* own);

// Throws if a thread is in a blocking call. For MPI_Finalize, which would free what it uses.
void check_nobody_waits();

}  // namespace mpix::core
