// Reads the arrays of the v and w forms, and checks roots.
#include "mpix/entry/collectives/arguments.hpp"

namespace mpix::entry {

std::optional<std::vector<int>> CountArray::find_few(int count, int most) const {
  const auto find = [&](const auto* values) -> std::optional<std::vector<int>> {
    std::vector<int> found;
    for (int i = 0; i < count; ++i) {
      if (values[i] == 0) [[likely]]
        continue;
      if (std::ssize(found) == most) return {};
      found.push_back(i);
    }
    return found;
  };
  return narrow_ ? find(narrow_) : wide_ ? find(wide_) : find(widest_);
}

core::Parts Side::parts(int count, bool may_thin) const {
  if (!arrays_) return real_buffer(address_, count_, type_);
  if (count == 0) return {};
  const auto& [counts, displacements, types, own_types] = *arrays_;
  if (counts.address() == nullptr || displacements.address() == nullptr ||
      (own_types && types == nullptr)) {
    core::fail(MPI_ERR_ARG, "an array of counts, displacements or datatypes is a null pointer");
  }
  const std::ptrdiff_t unit = own_types ? 1 : core::find_datatype(type_).extent();
  core::Parts parts;
  const int most_few = may_thin ? count / 16 : 0;
  if (auto few = most_few > 0 ? counts.find_few(count, most_few) : std::nullopt)
    parts.peers = few->empty() ? std::vector{0} : std::move(*few);
  parts.list.assign(parts.peers.empty() ? count : parts.peers.size(), core::no_buffer());
  for (int entry = 0; entry < std::ssize(parts.list); ++entry) {
    const int i = parts.peers.empty() ? entry : parts.peers[entry];
    if (counts[i] == 0) continue;
    // As integers, since the address may be MPI_BOTTOM.
    const auto start = reinterpret_cast<std::uintptr_t>(address_) +
                       (in_place() ? 0 : static_cast<std::uintptr_t>(displacements[i]) * unit);
    parts.list[entry] =
        real_buffer(reinterpret_cast<const void*>(start), counts[i], own_types ? types[i] : type_);
  }
  return parts;
}

Role role_for(const Communicator& communicator, int root) {
  const bool inter = communicator.inter();
  if (inter && (root == MPI_ROOT || root == MPI_PROC_NULL)) return {root == MPI_ROOT, false};
  if (root < 0 || root >= communicator.peer_count()) {
    core::fail(MPI_ERR_ROOT, "the root is {}, but the {} has {} ranks", root,
               inter ? "remote group" : "communicator", communicator.peer_count());
  }
  return {!inter && root == communicator.rank(), true};
}

}  // namespace mpix::entry
