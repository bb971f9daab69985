// Names the local ranks that have not called a collective which others have.
#pragma once

#include <map>

#include "core/diagnosis/inventory.hpp"

namespace mpix::core {

// Under the endpoint's lock, as the communicator goes: keeps its count for a while.
void note_last_count(const Communicator& communicator);

// Every rank numbers its communicator's collectives alike, so those that are behind are missing.
class Absentees {
 public:
  // Groups with no rank in common may have one context, so the first member's address joins it.
  using Key = std::pair<Context, net::Address>;

  // Under the endpoint's lock. `waits` says whether it is blocked or has requests pending.
  void count(const Endpoint& endpoint, bool waits);
  Lines lines() const;

 private:
  struct Attendance {
    std::string name;
    Key peers;                  // its own key, unless it is one side of an intercommunicator
    std::uint32_t awaited = 0;  // the most calls of a rank that waits
    std::map<int, std::uint32_t> calls;
  };

  std::map<Key, Attendance> groups_;
};

}  // namespace mpix::core
