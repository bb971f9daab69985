// Gives a rail's few connections to the peers that are busy now.
#include <algorithm>

#include "net/verbs/endpoint_port.hpp"

namespace mpix::net::verbs {
namespace {

// Long beside the millisecond that it takes to connect.
constexpr Time reclaim_interval{200};
// A peer gives its slot only to one that is this many times as busy, so that equals do not fight.
constexpr std::uint64_t margin = 4;

}  // namespace

std::shared_ptr<Connection> EndpointPort::connection_for(PeerLink& link) {
  std::weak_ptr<Connection>* shared = nullptr;
  if (link.uses_xrc()) {
    shared = &xrc_connections_[{process_of(link.address()), link.peer_rail().location.id()}];
    if (auto known = shared->lock(); known && !known->failed()) return known;
  }
  if (!active_->has_room_to_connect()) {
    link.wants_slot_ = true;
    reclaim_slots();
    return nullptr;
  }
  // The PSN differs between connections, so a QP's next owner takes no late packet.
  const std::uint32_t first_psn = (port_address_.key + active_->connected_total()) * 0x9e3779b1;
  auto made = std::make_shared<Connection>(*active_, first_psn);
  if (shared != nullptr) *shared = made;
  return made;
}

// Compares the links' traffic since the last call. Those that want a slot ask again later.
void EndpointPort::reclaim_slots() {
  const Time now = coarse_now();
  if (now < next_reclaim_) return;
  next_reclaim_ = now + reclaim_interval;
  int wanting = 0;
  std::uint32_t least_wanting = UINT32_MAX;
  for (auto& [address, link] : links_) {
    const std::uint32_t traffic = link.channel_.traffic() + link.rdma_traffic_;
    link.recent_traffic_ = traffic - std::exchange(link.sampled_traffic_, traffic);
    // The few packets of a refused offer do not make a peer busy.
    if (!std::exchange(link.wants_slot_, false) || link.recent_traffic_ <= 2 * margin) continue;
    ++wanting;
    least_wanting = std::min(least_wanting, link.recent_traffic_);
  }
  for (auto& [address, link] : links_) {
    if (wanting == 0) return;
    if (link.rc_ != PeerLink::Rc::ready || margin * link.recent_traffic_ >= least_wanting ||
        link.connected_->operations.active() || link.connected_->exposures.active()) {
      continue;
    }
    link.hang_up(PeerLink::Ending::eviction);
    --wanting;
  }
}

}  // namespace mpix::net::verbs
