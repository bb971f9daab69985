// Lets a process wake the progress thread of another on its node, for an endpoint that owes an
// answer.
#pragma once

#include <optional>

#include "net/transport_options.hpp"

namespace mpix::core {

// A datagram socket without a file, named after the job and the process. A summons is only a hint:
// if it is lost, or the system refuses the socket, the work waits for the thread's next tick.
class Summons {
 public:
  explicit Summons(const net::JobPlace& place);
  ~Summons();
  Summons(const Summons&) = delete;
  Summons& operator=(const Summons&) = delete;

  // Readable while one waits; or -1.
  int descriptor() const { return descriptor_; }

  // Neither blocks.
  void send(net::Address endpoint) const;
  std::optional<net::Address> take() const;

 private:
  std::uint64_t job_;
  int descriptor_;
};

}  // namespace mpix::core
