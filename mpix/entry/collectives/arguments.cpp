// Reads the arrays of the v and w forms, and checks roots.
#include "mpix/entry/collectives/arguments.hpp"

namespace mpix::entry {

core::Parts Side::parts(int count) const {
  if (!arrays_) return real_buffer(address_, count_, type_);
  if (count == 0) return {};
  const auto& [counts, displacements, types, own_types] = *arrays_;
  if (counts.address() == nullptr || displacements.address() == nullptr ||
      (own_types && types == nullptr)) {
    core::fail(MPI_ERR_ARG, "an array of counts, displacements or datatypes is a null pointer");
  }
  const std::ptrdiff_t unit = own_types ? 1 : core::find_datatype(type_).extent();
  std::vector<core::Buffer> list(count, core::no_buffer());
  for (int i = 0; i < count; ++i) {
    if (counts[i] == 0) continue;
    // As integers, since the address may be MPI_BOTTOM.
    const auto start = reinterpret_cast<std::uintptr_t>(address_) +
                       (in_place() ? 0 : static_cast<std::uintptr_t>(displacements[i]) * unit);
    list[i] =
        real_buffer(reinterpret_cast<const void*>(start), counts[i], own_types ? types[i] : type_);
  }
  return list;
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
