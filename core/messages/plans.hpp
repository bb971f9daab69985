// Point-to-point operations that are made of others: the send modes, exchanges, and persistent
// sends and receives.
#pragma once

#include "core/messages/send_buffer.hpp"

namespace mpix::core {

// A ready send is a standard one.
enum class SendMode : std::uint8_t { standard, synchronous, buffered };

// That of MPI_Buffer_attach, for the calling thread.
SendBuffer& own_send_buffer();
// The one that buffered sends on the communicator use: its own, if that is attached.
SendBuffer& send_buffer_for(Communicator& communicator);

template <SendMode mode>
Request& start_send_in(Communicator& communicator, const Region& from, Partner to) {
  if constexpr (mode == SendMode::buffered) {
    send_buffer_for(communicator).send(communicator, from, to);
    return completed_request(communicator);
  } else {
    return start_send(communicator, from, to, mode == SendMode::synchronous);
  }
}

// One message of an exchange or a plan.
struct Half {
  Region region;
  Partner partner;
};

// With `replace`, the two regions are the same, and the message goes from a copy.
void exchange(Communicator& communicator, Half out, Half in, bool replace, MPI_Status* status);
Request& start_exchange(Communicator& communicator, Half out, Half in, bool replace);

// Holds a region's datatype, for as long as a persistent request may start.
class HeldRegion : public Region {
 public:
  explicit HeldRegion(const Region& region) : Region(region) {
    if (layout != nullptr) layout->retain();
  }
  ~HeldRegion() {
    if (layout != nullptr) layout->release();
  }
  HeldRegion(const HeldRegion&) = delete;
  HeldRegion& operator=(const HeldRegion&) = delete;
};

using Starter = Request& (*)(Communicator&, const Region&, Partner);
Request& plan_message(Communicator& communicator, Half half, Starter starter);

}  // namespace mpix::core
