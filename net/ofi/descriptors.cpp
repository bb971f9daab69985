// Reads and raises RLIMIT_NOFILE.
#include "net/ofi/descriptors.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cmath>

namespace mpix::net::ofi {
namespace {

rlimit descriptor_limits() {
  rlimit limits{};
  getrlimit(RLIMIT_NOFILE, &limits);
  return limits;
}

// The processes with whose endpoints one of this process's would talk over ofi.
int processes_reached(const Job& job) {
  const int remote = job.place.processes - job.place.node_processes;
  if (job.allowed.has(TransportId::shm)) return remote;
  return job.place.processes - (job.allowed.has(TransportId::thread) ? 1 : 0);
}

}  // namespace

// E endpoints take E * (fixed + processes * E). A quarter of the limit is left to the program.
EndpointCap cap_by_descriptors(const Job& job) {
  const rlim_t hard = descriptor_limits().rlim_max;
  if (hard == RLIM_INFINITY) return {};
  const double processes = std::max(1, processes_reached(job));
  constexpr double fixed = descriptors_of_port;
  const double usable = 0.75 * static_cast<double>(hard);
  const double endpoints =
      (std::sqrt(fixed * fixed + 4 * processes * usable) - fixed) / (2 * processes);
  return {static_cast<int>(endpoints),
          fmt::format("the limit of {} descriptors (ulimit -Hn), at one for each peer of each "
                      "endpoint",
                      hard)};
}

DescriptorBudget::DescriptorBudget()
    : programs_(
          static_cast<std::int64_t>(std::min<rlim_t>(descriptor_limits().rlim_cur, INT32_MAX))) {}

void DescriptorBudget::take(std::int64_t count) {
  const std::lock_guard lock(mutex_);
  taken_ += count;
  if (count <= 0 || 2 * taken_ <= programs_) return;
  rlimit limits = descriptor_limits();
  // Two endpoints that connect to each other at the same time hold two sockets for a moment.
  const rlim_t wanted = std::min<rlim_t>(limits.rlim_max, programs_ + 2 * taken_);
  if (wanted <= limits.rlim_cur) return;
  limits.rlim_cur = wanted;
  setrlimit(RLIMIT_NOFILE, &limits);
}

}  // namespace mpix::net::ofi
