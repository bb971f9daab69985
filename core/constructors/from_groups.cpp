// The members meet in a context that each works out from their addresses and the tag.
#include "core/constructors/from_groups.hpp"

#include "core/hash.hpp"
#include "core/progress/registry.hpp"
#include "core/runtime.hpp"

namespace mpix::core {
namespace {

Context context_for(const Roster& members, std::string_view tag) {
  std::uint64_t hash = std::hash<std::string_view>{}(tag);
  for (int rank = 0; rank < members.size(); ++rank)
    hash = mix(hash, static_cast<std::uint64_t>(members.address(rank)));
  return Context{derived_context_bit | (hash >> 2) / context_stride * context_stride};
}

// A communicator that lasts for one call.
class TemporaryCommunicator final : public Bridge {
 public:
  TemporaryCommunicator(const Roster::Pointer& members, int rank, std::string_view tag,
                        ErrorHandler::Pointer handler) {
    const auto endpoint = find_endpoint(members->address(rank));
    if (!endpoint) refuse_freed_endpoint();
    const Context context = context_for(*members, tag);
    communicator_ =
        &Communicator::create(*endpoint, {context, rank, members, nullptr}, std::move(handler));
  }
  ~TemporaryCommunicator() override { communicator_->release(); }
  TemporaryCommunicator(const TemporaryCommunicator&) = delete;
  TemporaryCommunicator& operator=(const TemporaryCommunicator&) = delete;

  Communicator& communicator() const { return *communicator_; }

  // With the other of two members.
  void swap(std::span<const std::byte> out, std::span<std::byte> in) override {
    const Partner other{1 - communicator_->rank(), 0, ContextKind::tagged_construction};
    run(*communicator_, swap_bytes(*communicator_, other, out, in));
  }

 private:
  Communicator* communicator_ = nullptr;
};

}  // namespace

Communicator& create_from_group(const Group& group, std::string_view tag,
                                const ErrorHandler::Pointer& handler,
                                const LocalError& local_error) {
  const TemporaryCommunicator temporary(group.shared_members(), group.rank(), tag, handler);
  temporary.communicator().endpoint().forget_departed_peers();
  Membership membership = temporary.communicator().membership();
  membership.context = agree(temporary.communicator(), local_error);
  membership.local = share_roster(membership.context, membership.local);
  return Communicator::create(temporary.communicator().endpoint(), std::move(membership), handler);
}

Communicator& join_from_groups(const Group& group, int leader, const Roster* remote_leader,
                               std::string_view tag, const ErrorHandler::Pointer& handler,
                               const LocalError& local_error) {
  const auto release = [](Communicator* used) { used->release(); };
  const std::unique_ptr<Communicator, decltype(release)> local(
      &create_from_group(group, tag, handler, {}));
  if (remote_leader == nullptr) return join(*local, leader, nullptr, local_error);
  const bool second = remote_leader->address(0) < group.members().address(leader);
  const auto leaders = std::make_shared<Roster>();
  if (second) leaders->append(*remote_leader, 0);
  leaders->append(group.members(), leader);
  if (!second) leaders->append(*remote_leader, 0);
  TemporaryCommunicator temporary(leaders, second ? 1 : 0, tag, handler);
  return join(*local, leader, &temporary, local_error);
}

}  // namespace mpix::core
