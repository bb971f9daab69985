// Sends an endpoint's address to the socket of its process.
#include "core/progress/summons.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>

namespace mpix::core {
namespace {

// A name that begins with a null byte goes with its socket.
sockaddr_un name_of(std::uint64_t job, net::Process process) {
  sockaddr_un name{AF_UNIX, {}};
  std::snprintf(&name.sun_path[1], sizeof name.sun_path - 1, "mpix-endpoints-%016" PRIx64 "-%d",
                job, static_cast<int>(process));
  return name;
}

}  // namespace

Summons::Summons(const net::JobPlace& place)
    : job_(place.job), descriptor_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  const sockaddr_un name = name_of(job_, place.process);
  std::ignore = bind(descriptor_, reinterpret_cast<const sockaddr*>(&name), sizeof name);
}

Summons::~Summons() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void Summons::send(net::Address endpoint) const {
  const sockaddr_un name = name_of(job_, process_of(endpoint));
  sendto(descriptor_, &endpoint, sizeof endpoint, MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&name), sizeof name);
}

std::optional<net::Address> Summons::take() const {
  net::Address endpoint{};
  if (recv(descriptor_, &endpoint, sizeof endpoint, 0) < 0) return {};
  return endpoint;
}

}  // namespace mpix::core
