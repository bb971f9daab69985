// The ofi transport: every endpoint has a libfabric domain, RDM endpoint and CQ of its own.
// docs/ofi.md describes it. This header needs none of libfabric's.
#pragma once

#include "net/transport.hpp"
#include "net/transport_options.hpp"

namespace mpix::net::ofi {

struct Library;

// All that the choice of a provider depends on, but for the environment and its limits.
struct Job {
  Options options;
  TransportSet allowed;
  JobPlace place;
  std::vector<int> cores = {};       // the process's hardware threads
  std::string sysfs = "/sys/class";  // these two are for tests
  const Library* library = nullptr;  // null for the system's
};

// What a process makes of the providers that libfabric offers.
struct Verdict {
  std::string provider;  // empty if none is used
  std::vector<std::string> domains;
  std::string reason;       // why none is
  bool is_failure = false;  // the user has asked for one, so its absence is reported
};

// Loads libfabric, but opens no endpoint.
Verdict survey(const Job& job);

// Loads libfabric only when it is first asked for a port or for its cap. Where the verdict is
// against it and that is no failure, open() returns null. Null in a build without libfabric.
std::unique_ptr<Transport> make_transport(Job job);

}  // namespace mpix::net::ofi
