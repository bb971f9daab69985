// Chooses the provider, and the devices that its endpoints are spread over.
#pragma once

#include "net/ofi/library.hpp"
#include "net/ofi/transport.hpp"

namespace mpix::net::ofi {

struct Provider {
  Verdict verdict;
  // The rest is set only if the verdict names a provider.
  const Library* library = nullptr;
  std::vector<Info> domains;
  std::vector<std::string> devices;  // of each domain, as the topology names them
  bool uses_sockets = false;
  EndpointCap cap;
};

Provider choose_provider(const Job& job);

}  // namespace mpix::net::ofi
