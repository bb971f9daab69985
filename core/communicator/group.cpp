// The algebra of groups, and their passage to and from the base.
#include "core/communicator/group.hpp"

#include <algorithm>
#include <numeric>

#include "net/base.hpp"

namespace mpix::core {

constinit HandleTable<Group, abi::Group> group_handles;

namespace {

struct WorldGroup {
  WorldGroup() { MPIX_BASE(Comm_group)(MPI_COMM_WORLD, &handle); }
  ~WorldGroup() { MPIX_BASE(Group_free)(&handle); }
  WorldGroup(const WorldGroup&) = delete;
  WorldGroup& operator=(const WorldGroup&) = delete;

  MPI_Group handle = MPI_GROUP_NULL;
};

}  // namespace

int compare(const Roster& one, const Roster& other) {
  if (one.size() != other.size()) return MPI_UNEQUAL;
  if (&one == &other || one.size() == 0) return MPI_IDENT;
  const Runs<> ranks = one.ranks_of(other);
  if (ranks.find(MPI_UNDEFINED) >= 0) return MPI_UNEQUAL;
  return ranks.is_identity() ? MPI_IDENT : MPI_SIMILAR;
}

Group::Group(Roster::Pointer members, Identity owner)
    : members_(std::move(members)), owner_(owner), rank_(members_->rank_of(owner)) {}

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
  for (const int process : processes) members->append_process(process);
  return {std::move(members), owner};
}

std::optional<MPI_Group> Group::to_base() const {
  std::vector<int> processes;
  for (int rank = 0; rank < size(); ++rank) {
    const Identity identity = members().identity(rank);
    const net::Process process = process_of(static_cast<net::Address>(identity));
    if (identity != identity_of(process)) return {};
    processes.push_back(static_cast<int>(process));
  }
  MPI_Group handle = MPI_GROUP_NULL;
  check_code(MPIX_BASE(Group_incl)(WorldGroup().handle, size(), processes.data(), &handle));
  return handle;
}

template <class Chosen>
Group Group::select(Chosen chosen) const {
  auto kept = std::make_shared<Roster>();
  for (int rank = 0; rank < size(); ++rank) {
    if (chosen(rank)) kept->append(members(), rank);
  }
  return {std::move(kept), owner_};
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
  auto chosen = std::make_shared<Roster>();
  for (const int rank : ranks) chosen->append(members(), rank);
  return {std::move(chosen), owner_};
}

Group Group::exclude(std::span<const int> ranks) const {
  const std::vector<bool> named = mark(ranks);
  return select([&](int rank) { return !named[rank]; });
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
  const Runs<> there = other.ranks_of(members());
  return select([&](int rank) { return (there[rank] != MPI_UNDEFINED) == shared; });
}

Group Group::intersected_with(const Group& other) const { return filter(other.members(), true); }
Group Group::without(const Group& other) const { return filter(other.members(), false); }

Group Group::united_with(const Group& other) const {
  const Group added = other.without(*this);
  auto all = std::make_shared<Roster>();
  all->append(members(), 0, size());
  all->append(added.members(), 0, added.size());
  return {std::move(all), owner_};
}

std::vector<int> Group::translate(std::span<const int> ranks, const Group& other) const {
  Roster wanted;
  for (const int rank : ranks) {
    if (rank == MPI_PROC_NULL) continue;
    check_rank(rank);
    wanted.append(members(), rank);
  }
  const Runs<> found = other.members().ranks_of(wanted);
  int next = 0;
  std::vector<int> result(ranks.begin(), ranks.end());
  for (int& rank : result) {
    if (rank != MPI_PROC_NULL) rank = found[next++];
  }
  return result;
}

}  // namespace mpix::core
