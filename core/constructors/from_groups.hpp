// Makes communicators of endpoints from groups alone, with no parent to agree on.
#pragma once

#include <string_view>

#include "core/constructors/construction.hpp"

namespace mpix::core {

// Collective over a group that holds its owner, and has all its members' cards.
Communicator& create_from_group(const Group& group, std::string_view tag,
                                const ErrorHandler::Pointer& handler,
                                const LocalError& local_error);

// Collective over it and another group, whose leader only this one's leader knows, as a roster of
// one. Even that may lack it if it objects.
Communicator& join_from_groups(const Group& group, int leader, const Roster* remote_leader,
                               std::string_view tag, const ErrorHandler::Pointer& handler,
                               const LocalError& local_error);

}  // namespace mpix::core
