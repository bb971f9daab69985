// Groups of MPI processes, endpoints and ranks of the base alike, and their algebra.
#pragma once

#include <optional>
#include <span>

#include "core/communicator/roster.hpp"
#include "core/handle_table.hpp"

namespace mpix::core {

// Members are compared by identity alone. Those that come from a group of the base's have no
// cards.
class Group {
 public:
  // `owner` is the MPI process that asked for the group: the one whose rank MPI_Group_rank gives.
  Group(Roster::Pointer members, Identity owner);
  Group(Roster::Pointer members, Identity owner, int rank)
      : members_(std::move(members)), owner_(owner), rank_(rank) {}

  // Members from outside MPI_COMM_WORLD get identities that equal no other.
  static Group of_base(MPI_Group handle, Identity owner);
  // A new group of the base's, for the caller to free. Nothing if a member is not the base's.
  std::optional<MPI_Group> to_base() const;

  const Roster& members() const { return *members_; }
  const Roster::Pointer& shared_members() const { return members_; }
  int size() const { return members_->size(); }
  Identity owner() const { return owner_; }
  int rank() const { return rank_; }
  Group owned_by(Identity owner) const { return {members_, owner}; }

  // These check their arguments, and keep the owner.
  Group include(std::span<const int> ranks) const;
  Group exclude(std::span<const int> ranks) const;
  // The ranks that triples of first, last and stride name.
  std::vector<int> expand(std::span<const int[3]> ranges) const;

  Group united_with(const Group& other) const;
  Group intersected_with(const Group& other) const;
  Group without(const Group& other) const;

  // MPI_PROC_NULL stays itself, and one that `other` lacks becomes MPI_UNDEFINED.
  std::vector<int> translate(std::span<const int> ranks, const Group& other) const;

 private:
  void check_rank(int rank) const;
  std::vector<bool> mark(std::span<const int> ranks) const;
  Group filter(const Roster& other, bool shared) const;
  template <class Chosen>
  Group select(Chosen chosen) const;

  Roster::Pointer members_;
  Identity owner_;
  int rank_;
};

// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int compare(const Roster& one, const Roster& other);

// It owns its groups.
extern HandleTable<Group, abi::Group> group_handles;

}  // namespace mpix::core
