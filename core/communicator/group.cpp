// The algebra of groups, and their passage to and from the base.
#include "core/communicator/group.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "net/base.hpp"

namespace mpix::core {

constinit HandleTable<Group, abi::Group> group_handles;

namespace {

int find_rank(const Roster& roster, Identity identity) {
  const auto found = std::find_if(roster.begin(), roster.end(), [&](const Member& member) {
    return member.identity == identity;
  });
  return found != roster.end() ? static_cast<int>(found - roster.begin()) : MPI_UNDEFINED;
}

struct WorldGroup {
  WorldGroup() { MPIX_BASE(Comm_group)(MPI_COMM_WORLD, &handle); }
  ~WorldGroup() { MPIX_BASE(Group_free)(&handle); }
  WorldGroup(const WorldGroup&) = delete;
  WorldGroup& operator=(const WorldGroup&) = delete;

  MPI_Group handle = MPI_GROUP_NULL;
};

constexpr net::Process outside{-1};

Identity new_stranger() {
  static std::atomic<std::uint32_t> strangers{0};
  return identity_of(make_address(outside, strangers++ | 1U << 31));
}

}  // namespace

std::vector<int> ranks_in(const Roster& roster, std::span<const Member> wanted) {
  std::vector<int> ranks(wanted.size(), MPI_UNDEFINED);
  // A few passes over the roster cost less than hashing it.
  if (wanted.size() <= 16) {
    std::transform(wanted.begin(), wanted.end(), ranks.begin(),
                   [&](const Member& member) { return find_rank(roster, member.identity); });
    return ranks;
  }
  std::unordered_map<Identity, int> index(roster.size());
  for (const Member& member : roster) index.emplace(member.identity, &member - roster.data());
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const auto found = index.find(wanted[i].identity);
    if (found != index.end()) ranks[i] = found->second;
  }
  return ranks;
}

int compare(const Roster& one, const Roster& other) {
  const auto same = [](const Member& a, const Member& b) { return a.identity == b.identity; };
  if (one.size() != other.size()) return MPI_UNEQUAL;
  if (&one == &other || std::equal(one.begin(), one.end(), other.begin(), same)) return MPI_IDENT;
  const std::vector<int> ranks = ranks_in(one, other);
  return std::count(ranks.begin(), ranks.end(), MPI_UNDEFINED) == 0 ? MPI_SIMILAR : MPI_UNEQUAL;
}

Group::Group(std::shared_ptr<const Roster> members, Identity owner)
    : members_(std::move(members)), owner_(owner), rank_(find_rank(*members_, owner)) {}

Group Group::of_base(MPI_Group handle, Identity owner) {
  if (handle == MPI_GROUP_NULL) fail(MPI_ERR_GROUP, "the group is MPI_GROUP_NULL");
  int size = 0;
  check_code(MPIX_BASE(Group_size)(handle, &size));
  std::vector<int> ranks(size);
  std::vector<int> processes(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  if (size > 0) {
    check_code(MPIX_BASE(Group_translate_ranks)(handle, size, ranks.data(), WorldGroup().handle,
                                                processes.data()));
  }
  auto members = std::make_shared<Roster>();
  for (const int process : processes) {
    members->push_back(
        {process != MPI_UNDEFINED ? identity_of(net::Process{process}) : new_stranger(), nullptr});
  }
  return {std::move(members), owner};
}

std::optional<MPI_Group> Group::to_base() const {
  std::vector<int> processes;
  for (const Member& member : members()) {
    const net::Process process = process_of(static_cast<net::Address>(member.identity));
    if (member.identity != identity_of(process)) return {};
    processes.push_back(static_cast<int>(process));
  }
  MPI_Group handle = MPI_GROUP_NULL;
  check_code(MPIX_BASE(Group_incl)(WorldGroup().handle, size(), processes.data(), &handle));
  return handle;
}

Group Group::with(Roster members) const {
  return {std::make_shared<const Roster>(std::move(members)), owner_};
}

void Group::check_rank(int rank) const {
  if (rank < 0 || rank >= size())
    fail(MPI_ERR_RANK, "{} is no rank in a group of {}", rank, size());
}

std::vector<bool> Group::mark(std::span<const int> ranks) const {
  std::vector<bool> named(size());
  for (const int rank : ranks) {
    check_rank(rank);
    if (named[rank]) fail(MPI_ERR_RANK, "rank {} is named twice", rank);
    named[rank] = true;
  }
  return named;
}

Group Group::include(std::span<const int> ranks) const {
  mark(ranks);
  Roster chosen;
  for (const int rank : ranks) chosen.push_back(members()[rank]);
  return with(std::move(chosen));
}

Group Group::exclude(std::span<const int> ranks) const {
  const std::vector<bool> named = mark(ranks);
  std::vector<int> others;
  for (int rank = 0; rank < size(); ++rank) {
    if (!named[rank]) others.push_back(rank);
  }
  return include(others);
}

std::vector<int> Group::expand(std::span<const int[3]> ranges) const {
  std::vector<int> ranks;
  std::vector<bool> named(size());
  for (const auto& range : ranges) {
    const std::int64_t first = range[0];
    const std::int64_t last = range[1];
    const std::int64_t stride = range[2];
    if (stride == 0 || (last - first) * stride < 0) {
      fail(MPI_ERR_ARG, "a stride of {} does not lead from {} to {}", stride, first, last);
    }
    for (std::int64_t step = 0; step <= (last - first) / stride; ++step) {
      const std::int64_t rank = first + step * stride;
      if (rank < 0 || rank >= size()) {
        fail(MPI_ERR_ARG, "a range holds {}, which is no rank in a group of {}", rank, size());
      }
      if (named[rank]) fail(MPI_ERR_ARG, "rank {} is in two ranges", rank);
      named[rank] = true;
      ranks.push_back(static_cast<int>(rank));
    }
  }
  return ranks;
}

Group Group::filter(const Roster& other, bool shared) const {
  const std::vector<int> there = ranks_in(other, members());
  std::vector<int> kept;
  for (int rank = 0; rank < size(); ++rank) {
    if ((there[rank] != MPI_UNDEFINED) == shared) kept.push_back(rank);
  }
  return include(kept);
}

Group Group::intersected_with(const Group& other) const { return filter(other.members(), true); }
Group Group::without(const Group& other) const { return filter(other.members(), false); }

Group Group::united_with(const Group& other) const {
  const Group added = other.without(*this);
  Roster all = members();
  all.insert(all.end(), added.members().begin(), added.members().end());
  return with(std::move(all));
}

std::vector<int> Group::translate(std::span<const int> ranks, const Group& other) const {
  Roster wanted;
  for (const int rank : ranks) {
    if (rank == MPI_PROC_NULL) continue;
    check_rank(rank);
    wanted.push_back({members()[rank].identity, nullptr});
  }
  const std::vector<int> found = ranks_in(other.members(), wanted);
  auto next = found.begin();
  std::vector<int> result(ranks.begin(), ranks.end());
  for (int& rank : result) {
    if (rank != MPI_PROC_NULL) rank = *next++;
  }
  return result;
}

}  // namespace mpix::core
