// What a link's RDMA operations and its exposed buffers have in common.
//
// A fetch goes like this. The receiver asks for the buffer. The sender registers it piece by
// piece, and grants each piece's rkey. The receiver registers its own side meanwhile, reads what
// both have ready, and releases what it has read, so that neither pins more than a few pieces.
#pragma once

#include "net/verbs/connection.hpp"
#include "net/verbs/pieces.hpp"

namespace mpix::net::verbs {

// Kinds of packet above the caller's. They are in the channel, so they arrive once and in order.
enum class Control : std::uint8_t {
  offer = first_control_kind,
  joined,
  hang_up,
  goodbye,
  // The envelope of these three has an exposed buffer's number, and a count of its bytes.
  ask,
  grant,    // with an rkey; zero bytes: the sender cannot register the rest
  release,  // zero bytes: the receiver gives up
};

// The link's part.
class ControlSender {
 public:
  // Needs no room in the window, but may throw std::bad_alloc.
  virtual void send_control(Control control, std::uint64_t first = 0, std::uint64_t second = 0,
                            std::span<const std::byte> payload = {}) = 0;

 protected:
  ~ControlSender() = default;
};

// For a step over a connection that is ready.
struct RdmaContext {
  Connection& connection;
  ControlSender& controls;
  std::uint32_t srq_number;  // the peer's
  std::atomic<std::uint64_t>& registrations;
};

}  // namespace mpix::net::verbs
