// Makes communicators of endpoints from groups alone, with no parent to agree on.
#pragma once

#include <string_view>

#include "core/constructors/construction.hpp"

namespace mpix::core {

// Whether the group tells how to reach all its members. One of the base's does not.
bool is_reachable(const Group& group);

// Collective over a reachable group that holds its owner.
Communicator& create_from_group(const Group& group, std::string_view tag,
                                const ErrorHandler::Pointer& handler,
                                const LocalError& local_error);

// Collective over it and another group, whose leader only this one's leader knows. Even that may
// lack it if it objects.
Communicator& join_from_groups(const Group& group, int leader, const Member* remote_leader,
                               std::string_view tag, const ErrorHandler::Pointer& handler,
                               const LocalError& local_error);

}  // namespace mpix::core
