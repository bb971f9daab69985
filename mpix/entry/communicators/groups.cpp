// The group calls, on our groups, the base's, and both together.
#include <mpix/endpoints.h>

#include <algorithm>

#include "mpix/entry/communicators/group_arguments.hpp"

namespace mpix::entry {
namespace {

using core::Group;

// One of the base's is given the owner.
Group group_from(MPI_Group handle, core::Identity owner) {
  return is_our_group(handle) ? our_group(handle) : Group::of_base(handle, owner);
}

MPI_Group handle_for(Group group) {
  if (group.size() == 0) return MPI_GROUP_EMPTY;
  auto kept = std::make_unique<Group>(std::move(group));
  const MPI_Group handle = core::group_handles.add(kept.get());
  std::ignore = kept.release();
  return handle;
}

// Two groups, at least one of them ours. One of the base's gets the other's owner.
std::pair<Group, Group> pair_from(MPI_Group first, MPI_Group second) {
  const core::Identity owner = our_group(is_our_group(first) ? first : second).owner();
  return {group_from(first, owner), group_from(second, owner)};
}

void remote_group(Communicator& communicator, MPI_Group* result) {
  require_inter(communicator);
  MPI_Group& handle = required(result, "group");
  handle = handle_for({communicator.membership().remote, communicator.identity(), MPI_UNDEFINED});
}

int size(Forward base, MPI_Group handle, int* result) {
  if (!is_our_group(handle)) return base();
  required(result, "size") = our_group(handle).size();
  return MPI_SUCCESS;
}

int rank(Forward base, MPI_Group handle, int* result) {
  if (is_our_group(handle)) {
    required(result, "rank") = our_group(handle).rank();
    return MPI_SUCCESS;
  }
  const int code = base();
  if (code == MPI_SUCCESS && !caller_is_process()) *result = MPI_UNDEFINED;
  return code;
}

int free(Forward base, MPI_Group* handle) {
  if (!is_our_group(required(handle, "group"))) return base();
  const std::unique_ptr<Group> group(&our_group(*handle));
  core::group_handles.remove(std::exchange(*handle, MPI_GROUP_NULL));
  return MPI_SUCCESS;
}

int compare(Forward base, MPI_Group first, MPI_Group second, int* result) {
  if (!is_our_group(first) && !is_our_group(second)) return base();
  const auto [one, other] = pair_from(first, second);
  int& answer = required(result, "result") = core::compare(one.members(), other.members());
  const bool both_members = one.rank() != MPI_UNDEFINED && other.rank() != MPI_UNDEFINED;
  if (answer == MPI_IDENT && both_members && one.rank() != other.rank()) answer = MPIX_ALIASED;
  return MPI_SUCCESS;
}

int translate(Forward base, MPI_Group from, int count, const int* ranks, MPI_Group into,
              int* result) {
  if (!is_our_group(from) && !is_our_group(into)) return base();
  const auto [one, other] = pair_from(from, into);
  const std::vector<int> found = one.translate(checked_array(ranks, count, "ranks1"), other);
  std::copy(found.begin(), found.end(), checked_array(result, count, "ranks2").begin());
  return MPI_SUCCESS;
}

template <Group (Group::*operation)(const Group&) const>
int combine(Forward base, MPI_Group first, MPI_Group second, MPI_Group* result) {
  if (!is_our_group(first) && !is_our_group(second)) return base();
  MPI_Group& handle = required(result, "newgroup");
  const auto [one, other] = pair_from(first, second);
  const Group made = (one.*operation)(other);
  // Under mpix-run the rank's own groups stand for the base's, which take the other's owner.
  const Communicator* world = core::binding.world;
  const bool yields = world != nullptr && one.owner() == world->identity();
  handle = handle_for(yields ? made.owned_by(other.owner()) : made);
  return MPI_SUCCESS;
}

std::vector<int> ranks_from(const Group& group, int count, const int* ranks) {
  if (count > group.size())
    core::fail(MPI_ERR_RANK, "{} ranks are named in a group of {}", count, group.size());
  const auto checked = checked_array(ranks, count, "ranks");
  return {checked.begin(), checked.end()};
}

std::vector<int> ranks_from(const Group& group, int count, int (*ranges)[3]) {
  return group.expand(checked_array(ranges, count, "ranges"));
}

template <Group (Group::*operation)(std::span<const int>) const, class List>
int choose(Forward base, MPI_Group from, int count, List* list, MPI_Group* result) {
  if (!is_our_group(from)) return base();
  MPI_Group& handle = required(result, "newgroup");
  const Group& group = our_group(from);
  handle = handle_for((group.*operation)(ranks_from(group, count, list)));
  return MPI_SUCCESS;
}

void create(Communicator& parent, MPI_Group handle, MPI_Comm* result) {
  std::optional<Group> group;
  const auto local_error =
      begin_construction(result, [&] { group = group_from(handle, parent.identity()); });
  *result = handle_of(core::create(parent, group, local_error));
}

void create_group(Communicator& parent, MPI_Group handle, int tag, MPI_Comm* result) {
  const auto local_error = begin_construction(result, [] {});
  require_intra(parent);
  if (tag < 0) core::fail(MPI_ERR_TAG, "the tag is {}, but must not be negative", tag);
  const Group group = group_from(handle, parent.identity());
  *result = handle_of(core::create_among(parent, group, tag, local_error));
}

// A rank with an unfit group takes part all the same, so that the others do not wait for it.
int create_on_base(Forward /*base*/, MPI_Comm parent, MPI_Group handle, MPI_Comm* result) {
  const BaseGroup group(handle);
  const int code = MPIX_BASE(Comm_create)(parent, group.handle(), result);
  if (code == MPI_SUCCESS && group.local_error) raise_on_base(parent, *group.local_error);
  return code;
}

int create_group_on_base(Forward /*base*/, MPI_Comm parent, MPI_Group handle, int tag,
                         MPI_Comm* result) {
  const BaseGroup group(handle);
  if (is_our_group(handle) && parent != MPI_COMM_NULL) {
    // MPICH 4.0.2 crashes here unless the parent's own group has been asked for once.
    MPI_Group whole = MPI_GROUP_NULL;
    if (const int code = MPIX_BASE(Comm_group)(parent, &whole); code != MPI_SUCCESS) return code;
    MPIX_BASE(Group_free)(&whole);
  }
  const int code = MPIX_BASE(Comm_create_group)(parent, group.handle(), tag, result);
  if (code == MPI_SUCCESS && group.local_error) raise_on_base(parent, *group.local_error);
  return code;
}

}  // namespace

void local_group(Communicator& communicator, MPI_Group* result) {
  MPI_Group& handle = required(result, "group");
  handle =
      handle_for({communicator.membership().local, communicator.identity(), communicator.rank()});
}

MPIX_ENTRY(Comm_group, 2, OnCommunicator<local_group, Use::local>)
MPIX_ENTRY(Comm_remote_group, 2, OnCommunicator<remote_group, Use::local>)
MPIX_ENTRY(Group_size, 2, Custom<size>)
MPIX_ENTRY(Group_rank, 2, Custom<rank>)
MPIX_ENTRY(Group_free, 1, Custom<free>)
MPIX_ENTRY(Group_compare, 3, Custom<compare>)
MPIX_ENTRY(Group_translate_ranks, 5, Custom<translate>)
MPIX_ENTRY(Group_union, 3, Custom<combine<&Group::united_with>>)
MPIX_ENTRY(Group_intersection, 3, Custom<combine<&Group::intersected_with>>)
MPIX_ENTRY(Group_difference, 3, Custom<combine<&Group::without>>)
MPIX_ENTRY(Group_incl, 4, Custom<choose<&Group::include, const int>>)
MPIX_ENTRY(Group_excl, 4, Custom<choose<&Group::exclude, const int>>)
MPIX_ENTRY(Group_range_incl, 4, Custom<choose<&Group::include, int[3]>>)
MPIX_ENTRY(Group_range_excl, 4, Custom<choose<&Group::exclude, int[3]>>)

MPIX_ENTRY(Comm_create, 3, OnEither<create, create_on_base>)
MPIX_ENTRY(Comm_create_group, 4, OnEither<create_group, create_group_on_base>)

}  // namespace mpix::entry
