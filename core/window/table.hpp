// What a process knows of a window's ranks, and the memory that it shares with them. There is one
// table for all of the process's endpoints.
#pragma once

#include "core/communicator/group.hpp"
#include "core/window/exposure.hpp"
#include "net/shared_mapping.hpp"

namespace mpix::core::rma {

enum class Flavor : std::uint8_t { create, allocate, dynamic, shared };

struct Shape {
  bool operator==(const Shape&) const = default;

  std::uint64_t size = 0;
  std::int64_t unit = 1;
};

// The *members* are the ranks whose Control, and whose memory if we allocate it, lie in one
// mapping: those of this process, or of all its node's. Nothing changes once the window has been
// made.
class Table {
 public:
  // `common` is absent if the ranks differ in shape. The caller then fills in shapes().
  Table(Roster::Pointer roster, Flavor flavor, std::optional<Shape> common);

  Flavor flavor() const { return flavor_; }
  const Shape& shape(int rank) const { return shapes_[shapes_.size() > 1 ? rank : 0]; }
  const std::vector<Exposure>& members() const { return members_; }
  // Null for another rank.
  const Exposure* member(int rank) const;
  // Null unless the rank is valid, and is reached by loads and stores.
  [[gnu::always_inline]] const Exposure* direct(int rank) const {
    const std::size_t index = static_cast<unsigned>(rank) - first_direct_;
    return index < direct_.size() ? direct_[index] : nullptr;
  }
  bool all_direct() const { return all_direct_; }
  // Throws MPI_ERR_GROUP if a member of the group is not in the window.
  void translate(const Group& group, std::vector<int>& ranks) const;

  // ---- For creation, in this order. The lowest rank of each process is its leader. ----

  std::span<Shape> shapes() { return shapes_; }
  const std::vector<int>& leaders() const { return leaders_; }
  int own_leader() const { return own_leader_; }
  // The leaders of the processes that can share a mapping with this one, its own among them.
  std::vector<int> node_leaders() const;

  // For the leader. Chooses the members, and returns the size of their mapping. Each one's memory
  // starts at a multiple of `alignment`.
  std::size_t lay_out(std::span<const int> leaders, std::size_t alignment);
  void place_in(std::unique_ptr<net::SharedMapping> mapping);
  net::SharedMapping& mapping() { return *mapping_; }

  // For each rank. `base` counts only if the user has brought the memory.
  void expose(int rank, void* base);

 private:
  bool allocates() const { return flavor_ == Flavor::allocate || flavor_ == Flavor::shared; }
  net::Card card(int rank) const { return roster_->card(rank); }

  unsigned first_direct_ = 0;
  std::vector<const Exposure*> direct_;
  bool all_direct_ = false;
  Flavor flavor_;
  std::vector<Shape> shapes_;  // just one, if all are equal
  std::vector<Exposure> members_;
  Roster::Pointer roster_;
  std::unique_ptr<net::SharedMapping> mapping_;
  std::vector<int> leaders_;
  std::vector<int> leaders_in_node_;
  int own_leader_ = 0;
};

}  // namespace mpix::core::rma
