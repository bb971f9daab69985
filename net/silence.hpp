// What a link does about a peer that does not answer, in a transport whose closed ports leave
// nothing behind that could.
#pragma once

#include "net/clock.hpp"
#include "net/transport.hpp"

namespace mpix::net {

// A peer that has gone answers no goodbye, so a closing link waits only this long.
inline constexpr Time goodbye_patience{1000};

// Asks the peer's process whether the peer has closed. One that closed before it had heard of this
// endpoint has said no goodbye. The questions come at growing intervals, and one at a time.
class Inquiry {
 public:
  struct Asker {
    Presence* presence;  // may be null
    Address address;
    const Port& port;
  };

  // Call at intervals, with the time for which the peer has owed an answer. Does not throw.
  bool finds_closed(const Asker& asker, Address peer, Time waited, bool has_heard);

 private:
  Presence::Question question_;
  Time waited_at_question_{};
};

// Small sends complete before they are acknowledged, so no request is left to carry this error.
void warn_of_dropped_packets(Address own, std::uint64_t count, const std::string& reason);

}  // namespace mpix::net
