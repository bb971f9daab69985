// Who the ranks of a communicator are. A process keeps one roster for all of its members.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/runtime.hpp"
#include "net/card.hpp"

namespace mpix::core {

// An MPI process, as groups know it. It is separate from any ports: handle 0 of a new set of
// endpoints has its parent's identity and an address of its own.
enum class Identity : std::uint64_t {};

// That of a process's rank in MPI_COMM_WORLD. No address has the serial number 0.
constexpr Identity identity_of(net::Process process) {
  return static_cast<Identity>(make_address(process, 0));
}
// That of an endpoint which is a new MPI process.
constexpr Identity identity_of(net::Address address) { return static_cast<Identity>(address); }

struct Member {
  Identity identity{};
  net::Contact contact;
};

using Roster = std::vector<Member>;

// How many of the members are endpoints of this process.
inline int count_in_process(std::span<const Member> members) {
  const net::Process process = runtime().place().process;
  return static_cast<int>(std::count_if(members.begin(), members.end(), [&](const Member& member) {
    return process_of(member.contact->address) == process;
  }));
}

}  // namespace mpix::core
