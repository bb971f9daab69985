// Makes a team's lane, and has all ranks agree on whether that worked.
#include "core/collectives/connect.hpp"

#include "core/collectives/subgroup.hpp"
#include "core/communicator/sharing.hpp"
#include "core/progress/resources.hpp"

namespace mpix::core::collectives {
namespace {

// What a rank needs for its place on a lane.
class Connection {
 public:
  Connection(const Communicator& communicator, Level level)
      : teams(Teams::of(*communicator.membership().local, level)),
        place(teams->place(communicator.rank())),
        communicator_(communicator) {}

  const Team& team() {
    if (!team_) team_ = Team::of(*communicator_.membership().local, *teams, place.team);
    return *team_;
  }

  void use_private_lane(TeamSync& sync) {
    const Team& own = team();
    const net::Address first =
        communicator_.membership().local->address(teams->rank({place.team, 0}));
    const auto make = [&] { return std::make_shared<Lane>(own); };
    use(sync, own.size() == 1 ? make()
                              : share_in_process<Lane>(communicator_.context(), own.size(), make,
                                                       part_for(first, sync.lane_number())));
  }

  void use(TeamSync& sync, std::shared_ptr<Lane> lane) const {
    sync.connect(teams, place, team_, std::move(lane),
                 static_cast<std::uint64_t>(communicator_.context()));
  }

  const std::shared_ptr<const Teams> teams;
  const TeamPlace place;

 private:
  const Communicator& communicator_;
  std::shared_ptr<const Team> team_;
};

struct Success {
  void merge(const Success& other) { everywhere = everywhere && other.everywhere; }

  template <class Step>
  void attempt(Step step) {
    try {
      if (everywhere) step();
    } catch (const std::exception&) {
      everywhere = false;
    }
  }

  bool everywhere = true;
};

// The first member allocates the block. A member connects before the agreement, so that the lane
// says from its first post on whether posts must fence.
Task map_lane(Invocation call, Connection& connection, Success& success) {
  const TeamPlace place = connection.place;
  net::SharedHeap::Name name;
  net::SharedHeap::Block block;
  bool maps = false;
  success.attempt([&] {
    maps = connection.team().cliques() > 1;
    if (!maps || place.member != 0) return;
    const Lane::Layout layout(connection.team());
    block = resources().heap->allocate(layout.total, layout.zeroed, name);
  });

  const auto rank_at = [&](int member) { return connection.teams->rank({place.team, member}); };
  const Subgroup team(*call.communicator,
                      {place.member, connection.teams->size(place.team), rank_at}, call.tag,
                      ContextKind::collective);
  co_await team.broadcast(span_of(name));
  if (maps && name.mapping_bytes == 0) success.everywhere = false;
  success.attempt([&] {
    if (!maps) return;
    if (!block) block = resources().heap->open(name);
    connection.use(*call.sync, std::make_shared<Lane>(connection.team(), block));
  });

  const Subgroup everybody(*call.communicator, 0, call.tag, ContextKind::collective);
  co_await everybody.allreduce(success);
  if (success.everywhere && !maps) connection.use_private_lane(*call.sync);
}

}  // namespace

Task connect(Invocation call) {
  Connection in_node(*call.communicator, Level::node);
  if (!in_node.teams->need_mappings()) {
    in_node.use_private_lane(*call.sync);
    co_return;
  }
  Success success;
  co_await map_lane(call, in_node, success);
  if (!success.everywhere)
    Connection(*call.communicator, Level::threads).use_private_lane(*call.sync);
}

void connect_alone(TeamSync& sync, const Communicator& communicator) {
  Connection(communicator, Level::rank).use_private_lane(sync);
}

}  // namespace mpix::core::collectives
