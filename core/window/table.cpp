// Lays out a window's mapping.
#include "core/window/table.hpp"

#include <sys/sysinfo.h>

#include <algorithm>
#include <unordered_set>

namespace mpix::core::rma {
namespace {

constexpr std::size_t page = 4096;

std::size_t round_up(std::size_t bytes, std::size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

// A mapping of any size can be made, and would fail only when it is touched.
std::size_t memory_of_node() {
  struct sysinfo node {};
  sysinfo(&node);
  return (node.totalram + node.totalswap) * node.mem_unit;
}

}  // namespace

Table::Table(Roster::Pointer roster, Flavor flavor, std::optional<Shape> common)
    : flavor_(flavor),
      shapes_(common ? 1 : roster->size(), common.value_or(Shape{})),
      roster_(std::move(roster)) {
  std::unordered_set<net::Process> seen;
  const JobPlace& place = runtime().place();
  roster_->for_each_stretch([&](const Roster::Stretch& stretch) {
    const net::Process process = process_of(stretch.card.address);
    if (!seen.insert(process).second) return;
    leaders_.push_back(stretch.first);
    if (stretch.card.node == place.node) leaders_in_node_.push_back(stretch.first);
    if (process == place.process) own_leader_ = stretch.first;
  });
}

const Exposure* Table::member(int rank) const {
  const auto found = std::ranges::lower_bound(members_, rank, {}, &Exposure::rank);
  return found != members_.end() && found->rank == rank ? &*found : nullptr;
}

void Table::translate(const Group& group, std::vector<int>& ranks) const {
  ranks.clear();
  for (int member = 0; member < group.size(); ++member) {
    const int rank = roster_->rank_of(group.members().identity(member));
    if (rank == MPI_UNDEFINED)
      fail(MPI_ERR_GROUP, "rank {} of the group is not in the window", ranks.size());
    ranks.push_back(rank);
  }
}

std::vector<int> Table::node_leaders() const {
  const auto shares = [&](int leader) {
    return flavor_ == Flavor::shared || (allocates() && net::allows_shared_memory(card(leader)));
  };
  if (!shares(own_leader_)) return {own_leader_};
  std::vector<int> found;
  std::ranges::copy_if(leaders_in_node_, std::back_inserter(found), shares);
  return found;
}

std::size_t Table::lay_out(std::span<const int> leaders, std::size_t alignment) {
  std::unordered_set<net::Process> processes;
  for (const int leader : leaders) processes.insert(process_of(card(leader).address));
  members_.clear();
  roster_->for_each_stretch([&](const Roster::Stretch& stretch) {
    if (!processes.contains(process_of(stretch.card.address))) return;
    for (int rank = stretch.first; rank < stretch.first + stretch.count; ++rank) {
      members_.push_back({0, shape(rank).size, shape(rank).unit, nullptr,
                          static_cast<int>(members_.size()), rank, nullptr});
    }
  });
  std::size_t end = round_up(members_.size() * Control::bytes_for(members_.size()), page);
  if (!allocates()) return end;
  const std::size_t most = memory_of_node();
  for (Exposure& member : members_) {
    if (member.size == 0 && alignment > 1) continue;
    // Memory that has its own pages lies on the NUMA node of the rank that first touches it.
    member.base = round_up(end, alignment > 1 && member.size >= page ? page : alignment);
    end = member.base + member.size;
    if (end > most)
      fail(MPI_ERR_NO_MEM, "the window needs more memory than the node's {} bytes", most);
  }
  return end;
}

void Table::place_in(std::unique_ptr<net::SharedMapping> mapping) {
  mapping_ = std::move(mapping);
  first_direct_ = members_.front().rank;
  direct_.assign(members_.back().rank - members_.front().rank + 1, nullptr);
  for (Exposure& member : members_) {
    member.control = reinterpret_cast<Control*>(
        mapping_->data() + member.member * Control::bytes_for(members_.size()));
    // Like MPICH, give a rank without memory a null pointer, unless it has a place in one array.
    if (allocates() && member.base != 0)
      member.base += reinterpret_cast<std::uintptr_t>(mapping_->data());
    // MPIX_TRANSPORTS decides here too, and so can force the use of packets.
    const auto transport = route(card(own_leader_), card(member.rank));
    const auto reach = transport ? traits_of(*transport).locality : net::Locality::job;
    if (reach == net::Locality::process || (reach == net::Locality::node && allocates()))
      direct_[member.rank - first_direct_] = &member;
  }
  all_direct_ = std::ssize(direct_) == roster_->size() && std::ranges::count(direct_, nullptr) == 0;
}

void Table::expose(int rank, void* base) {
  Exposure& own = members_[member(rank)->member];
  if (flavor_ == Flavor::create) own.base = reinterpret_cast<std::uintptr_t>(base);
  if (flavor_ == Flavor::dynamic) own.attached = std::make_unique<AttachedMemory>();
}

}  // namespace mpix::core::rma
