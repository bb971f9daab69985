// The constructors that take groups and no parent. The base serves those with only its own ranks.
#include "core/constructors/from_groups.hpp"

#include "mpix/entry/communicators/group_arguments.hpp"
#include "mpix/entry/infos.hpp"

#if MPI_VERSION >= 4
namespace mpix::entry {
namespace {

using core::Group;

// Errors of these calls go to the handler that they are given.
template <class Body>
int with_handler(MPI_Errhandler handle, Body body) {
  try {
    body();
    return MPI_SUCCESS;
  } catch (...) {
    throw core::RoutedError(core::current_error(), MPI_COMM_NULL, core::ErrorHandler::from(handle));
  }
}

const Group& group_of_endpoints(MPI_Group handle) {
  if (!is_our_group(handle) || !our_group(handle).members().has_cards()) {
    core::fail(
        MPI_ERR_UNSUPPORTED_OPERATION,
        "endpoints support this call only with groups that come from their own communicators");
  }
  return our_group(handle);
}

// `own` has only ranks of the base.
bool stands_for_process(MPI_Group own) {
  return is_our_group(own) ? is_process(our_group(own).owner()) : caller_is_process();
}

void check_group_leader(int leader, const Group& group, const char* side) {
  if (leader < 0 || leader >= group.size())
    core::fail(MPI_ERR_RANK, "the {} leader is {}, but there are {} ranks", side, leader,
               group.size());
}

// What both calls take beside their groups.
struct CommonArguments {
  CommonArguments(const char* stringtag, MPI_Info info, MPI_Errhandler handle, MPI_Comm* result)
      : tag(&required(stringtag, "stringtag")),
        local_error(begin_construction(result,
                                       [&] {
                                         assertions = assertions_with(info);
                                         handler = core::ErrorHandler::from(handle);
                                       })),
        result(result) {}

  void hand_out(Communicator& made) const {
    made.labels.assertions = assertions;
    *result = made.handle();
  }

  std::string_view tag;
  std::uint8_t assertions = 0;
  core::ErrorHandler::Pointer handler = core::ErrorHandler::from(MPI_ERRORS_RETURN);
  core::LocalError local_error;
  MPI_Comm* result;
};

int from_group(Forward base, MPI_Group handle, const char* tag, MPI_Info info,
               MPI_Errhandler handler, MPI_Comm* result) {
  if (handle == MPI_GROUP_EMPTY) return base();
  const BaseGroup processes(handle);
  if (!processes.local_error && stands_for_process(handle))
    return MPIX_BASE(Comm_create_from_group)(processes.handle(), tag, InfoSnapshot(info).handle(),
                                             handler, result);
  return with_handler(handler, [&] {
    const Group& group = group_of_endpoints(handle);
    const CommonArguments common(tag, info, handler, result);
    if (group.rank() != MPI_UNDEFINED) {
      common.hand_out(create_from_group(group, common.tag, common.handler, common.local_error));
    } else if (common.local_error) {
      throw core::Error(*common.local_error);
    }
  });
}

void join_endpoints(const Group& group, int leader, MPI_Group remote, int remote_leader,
                    const CommonArguments& common) {
  check_group_leader(leader, group, "local");
  if (group.rank() == MPI_UNDEFINED) core::fail(MPI_ERR_GROUP, "the caller is not in local_group");
  core::Roster::Pointer other;
  const auto unreachable = core::local_error_of([&] {
    if (group.rank() != leader) return;
    const Group& others = group_of_endpoints(remote);
    check_group_leader(remote_leader, others, "remote");
    other = core::Roster::slice(others.members(), remote_leader);
  });
  common.hand_out(join_from_groups(group, leader, other.get(), common.tag, common.handler,
                                   common.local_error ? common.local_error : unreachable));
}

int from_groups(Forward /*base*/, MPI_Group local_handle, int leader, MPI_Group remote_handle,
                int remote_leader, const char* tag, MPI_Info info, MPI_Errhandler handler,
                MPI_Comm* result) {
  const BaseGroup local(local_handle);
  const BaseGroup remote(remote_handle);
  if (!local.local_error && !remote.local_error && stands_for_process(local_handle)) {
    return MPIX_BASE(Intercomm_create_from_groups)(local.handle(), leader, remote.handle(),
                                                   remote_leader, tag, InfoSnapshot(info).handle(),
                                                   handler, result);
  }
  return with_handler(handler, [&] {
    if (local_handle == MPI_GROUP_EMPTY || remote_handle == MPI_GROUP_EMPTY) {
      required(result, "the new communicator") = MPI_COMM_NULL;
    } else {
      join_endpoints(group_of_endpoints(local_handle), leader, remote_handle, remote_leader,
                     {tag, info, handler, result});
    }
  });
}

}  // namespace

MPIX_ENTRY(Comm_create_from_group, 5, Custom<from_group>)
MPIX_ENTRY(Intercomm_create_from_groups, 8, Custom<from_groups>)

}  // namespace mpix::entry
#endif
