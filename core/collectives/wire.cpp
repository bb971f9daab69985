// Starts the messages of collectives.
#include "core/collectives/wire.hpp"

namespace mpix::core::collectives {

Pending send_part(Communicator& communicator, const Buffer& data, const Partner& to) {
  return Pending(try_send(communicator, data, to));
}

Pending receive_part(Communicator& communicator, const Buffer& into, const Partner& from) {
  return Pending(start_receive(communicator, into, from));
}

}  // namespace mpix::core::collectives
