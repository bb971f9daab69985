// An adapter's address handles, and the states of its QPs.
#include <algorithm>
#include <bit>

#include "net/verbs/adapter.hpp"

namespace mpix::net::verbs {
namespace {

constexpr std::uint32_t psn_bits = 0xffffff;

int modify(ibv_qp& qp, ibv_qp_attr attributes, ibv_qp_state state, int mask) {
  attributes.qp_state = state;
  return ibv_modify_qp(&qp, &attributes, IBV_QP_STATE | mask);
}

}  // namespace

int Adapter::read_depth_to(const Location& peer) const {
  return std::min<int>(own_read_depth_, peer.read_depth);
}

ibv_qp_attr Adapter::initial_attributes() const {
  ibv_qp_attr attributes{};
  attributes.pkey_index = partition_index_;
  attributes.port_num = port_;
  return attributes;
}

ibv_ah_attr Adapter::path_to(const Location& peer) const {
  ibv_ah_attr path{};
  path.dlid = peer.lid;
  path.sl = options_.service_level;
  path.port_num = port_;
  if (location_.fabric != Fabric::infiniband) {
    path.is_global = 1;
    std::ranges::copy(peer.gid, path.grh.dgid.raw);
    path.grh.sgid_index = gid_index_;
    path.grh.hop_limit = 64;
    path.grh.traffic_class = traffic_class_;
  }
  return path;
}

ibv_ah* Adapter::find_handle(const Location& peer) {
  const std::lock_guard lock(mutex_);
  const auto found = handles_.find(peer.id());
  return found != handles_.end() ? found->second.get() : nullptr;
}

ibv_ah* Adapter::make_handle(const Location& peer) try {
  if (ibv_ah* const known = find_handle(peer)) return known;
  ibv_ah_attr path = path_to(peer);
  // If another thread has been quicker, this one is destroyed after the lock is released.
  Owned<ibv_ah> handle(ibv_create_ah(domain(), &path));
  if (!handle) return nullptr;
  const std::lock_guard lock(mutex_);
  return handles_.try_emplace(peer.id(), std::move(handle)).first->second.get();
} catch (const std::bad_alloc&) {
  errno = ENOMEM;
  return nullptr;
}

int Adapter::start_datagrams(ibv_qp& qp, std::uint32_t queue_key) const {
  ibv_qp_attr attributes = initial_attributes();
  attributes.qkey = queue_key;
  int error = modify(qp, attributes, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  if (error == 0) error = modify(qp, attributes, IBV_QPS_RTR, 0);
  return error != 0 ? error : modify(qp, attributes, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

// What a peer can reach is decided by each registration.
int Adapter::prepare_connected(ibv_qp& qp) const {
  ibv_qp_attr attributes = initial_attributes();
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  return modify(qp, attributes, IBV_QPS_INIT,
                IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

int Adapter::connect(ibv_qp& qp, std::uint32_t first_psn, const Location& peer,
                     std::uint32_t peer_qp, std::uint32_t peer_psn) const {
  ibv_qp_attr attributes{};
  attributes.ah_attr = path_to(peer);
  const unsigned mtu = std::min(location_.mtu, peer.mtu);
  attributes.path_mtu = static_cast<ibv_mtu>(std::countr_zero(mtu / 128));
  attributes.dest_qp_num = peer_qp;
  attributes.rq_psn = peer_psn & psn_bits;
  attributes.sq_psn = first_psn & psn_bits;
  attributes.max_dest_rd_atomic = location_.read_depth;
  attributes.max_rd_atomic = read_depth_to(peer);
  attributes.min_rnr_timer = 12;  // 0.64 ms
  attributes.rnr_retry = 7;       // endless: the channel's timeout decides
  attributes.timeout = 17;        // 0.54 s
  attributes.retry_cnt = 6;       // so after 3.8 s the link goes on over UD, and connects again

  // An XRC QP only sends or only receives, and takes only the attributes for that.
  int to_receive = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  if (qp.qp_type != IBV_QPT_XRC_SEND)
    to_receive |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  const int error = modify(qp, attributes, IBV_QPS_RTR, to_receive);
  if (error != 0 || qp.qp_type == IBV_QPT_XRC_RECV) return error;
  return modify(qp, attributes, IBV_QPS_RTS,
                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                    IBV_QP_MAX_QP_RD_ATOMIC);
}

std::shared_ptr<ibv_qp> Adapter::xrc_target(Address sender, const Location& peer,
                                            const ConnectRequest& offer) try {
  const std::tuple key(sender, offer.numbers[0], offer.first_psn);
  {
    const std::lock_guard lock(targets_mutex_);
    if (const auto found = targets_.find(key); found != targets_.end()) {
      if (auto known = found->second.lock()) return known;
    }
  }
  ibv_qp_init_attr_ex request{};
  request.qp_type = IBV_QPT_XRC_RECV;
  request.comp_mask = IBV_QP_INIT_ATTR_XRCD;
  request.xrcd = xrc_domain();
  std::shared_ptr<ibv_qp> made = Owned<ibv_qp>(ibv_create_qp_ex(context(), &request));
  if (!made) return nullptr;
  int error = prepare_connected(*made);
  if (error == 0) error = connect(*made, 0, peer, offer.numbers[0], offer.first_psn);
  if (error != 0) {
    made.reset();
    errno = error;
    return nullptr;
  }
  const std::lock_guard lock(targets_mutex_);
  // Sweeping at each doubling keeps the cost for each target constant.
  if (std::has_single_bit(targets_.size()))
    std::erase_if(targets_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<ibv_qp>& entry = targets_[key];
  if (auto known = entry.lock()) return known;
  entry = made;
  return made;
} catch (const std::bad_alloc&) {
  errno = ENOMEM;
  return nullptr;
}

}  // namespace mpix::net::verbs
