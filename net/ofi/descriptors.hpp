// Budgets file descriptors, for the providers that take a socket for each peer of each endpoint.
#pragma once

#include <mutex>

#include "net/ofi/transport.hpp"

namespace mpix::net::ofi {

// For a provider's own polling, signals and listener, and for the probes.
inline constexpr int descriptors_of_port = 48;

// The most endpoints for which the hard limit holds, if every process has as many and all talk to
// all. It may be zero.
EndpointCap cap_by_descriptors(const Job& job);

// Raises the soft limit, within the hard one, once the ports may need more than half of what the
// program started with. Any thread may call it.
class DescriptorBudget {
 public:
  DescriptorBudget();
  // A negative count gives descriptors back. The limit is never lowered.
  void take(std::int64_t count);

 private:
  std::mutex mutex_;
  std::int64_t programs_ = 0;
  std::int64_t taken_ = 0;
};

}  // namespace mpix::net::ofi
