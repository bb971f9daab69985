// Connects RC QPs, and cuts fetches into RDMA reads.
#include "net/verbs/connection.hpp"

#include <algorithm>
#include <bit>

namespace mpix::net::verbs {
namespace {

constexpr std::uint32_t psn_bits = 0xffffff;
constexpr std::size_t least_stripe = 32 * 1024;

}  // namespace

Connection::Connection(Queues& queues, PeerLink& link, std::uint32_t first_psn,
                       std::list<Fetch>& ended)
    : queues_(queues), ended_(ended), first_psn_(first_psn & psn_bits) {
  stripes_.reserve(queues.sizes().qps_per_peer);
  try {
    while (std::ssize(stripes_) < queues.sizes().qps_per_peer) {
      stripes_.push_back({queues.open_connected(link)});
    }
  } catch (const std::exception&) {
    // Fewer QPs still make a connection.
    if (stripes_.empty()) throw;
  }
}

Connection::~Connection() {
  keep_stripes(0);
  while (!fetches_.empty()) end(fetches_.begin(), false);
}

void Connection::end(std::list<Fetch>::iterator fetch, bool succeeded) {
  fetch->region.reset();
  fetch->succeeded = succeeded;
  ended_.splice(ended_.end(), fetches_, fetch);
}

void Connection::keep_stripes(std::size_t count) {
  for (; stripes_.size() > count; stripes_.pop_back())
    queues_.retire(std::move(stripes_.back().queue));
}

ConnectRequest Connection::offer() const {
  ConnectRequest offer;
  offer.first_psn = first_psn_;
  for (const Stripe& stripe : stripes_) offer.numbers[offer.count++] = stripe.queue->qp->qp_num;
  return offer;
}

void Connection::join(const ConnectRequest& offer, const Location& peer) {
  const Adapter& adapter = queues_.adapter();
  keep_stripes(offer.count);
  read_depth_ = adapter.read_depth_to(peer);

  ibv_qp_attr attributes{};
  attributes.ah_attr = adapter.path_to(peer);
  const unsigned mtu = std::min(adapter.location().mtu, peer.mtu);
  attributes.path_mtu = static_cast<ibv_mtu>(std::countr_zero(mtu / 128));
  attributes.rq_psn = offer.first_psn & psn_bits;
  attributes.sq_psn = first_psn_;
  attributes.max_dest_rd_atomic = adapter.location().read_depth;
  attributes.max_rd_atomic = read_depth_;
  attributes.min_rnr_timer = 12;  // 0.64 ms
  attributes.rnr_retry = 7;       // endless: the channel's timeout decides
  attributes.timeout = 15;        // 134 ms
  attributes.retry_cnt = 6;       // then the link goes on over UD
  constexpr int to_receive = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  constexpr int to_send = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC;
  for (std::size_t i = 0; i < stripes_.size(); ++i) {
    attributes.dest_qp_num = offer.numbers[i];
    for (const ibv_qp_state state : {IBV_QPS_RTR, IBV_QPS_RTS}) {
      attributes.qp_state = state;
      const int mask = IBV_QP_STATE | (state == IBV_QPS_RTR ? to_receive : to_send);
      if (const int error = ibv_modify_qp(stripes_[i].queue->qp.get(), &attributes, mask)) {
        adapter.fail("ibv_modify_qp", error);
      }
    }
  }
}

// Registered for this transfer alone: a cached registration would go stale unnoticed when the
// program unmaps the buffer.
bool Connection::add_fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie) {
  Owned<ibv_mr> region = queues_.adapter().pin(into.data(), into.size(), IBV_ACCESS_LOCAL_WRITE);
  if (!region) return false;
  fetches_.push_back({std::move(region), rkey, into, cookie});
  if (!has_reads_to_post()) --unposted_;
  return true;
}

int Connection::post_reads() {
  while (has_reads_to_post()) {
    Stripe& stripe = stripes_[next_stripe_];
    if (stripe.reads >= read_depth_ || queues_.next_buffer(*stripe.queue) == nullptr) break;
    Fetch& fetch = *unposted_;
    const std::size_t share = std::max(least_stripe, (fetch.into.size() - 1) / stripes_.size() + 1);
    const auto bytes = static_cast<std::uint32_t>(std::min<std::size_t>(
        {share, queues_.adapter().max_message_bytes(), fetch.into.size() - fetch.posted_bytes}));
    const ibv_sge into{reinterpret_cast<std::uintptr_t>(&fetch.into[fetch.posted_bytes]), bytes,
                       fetch.region->lkey};
    const RemoteKey from{fetch.rkey.address + fetch.posted_bytes, fetch.rkey.key};
    if (const int error = queues_.read(*stripe.queue, into, from, &fetch)) return error;
    ++stripe.reads;
    ++fetch.reads;
    fetch.posted_bytes += bytes;
    if (fetch.posted_bytes == fetch.into.size()) ++unposted_;
    next_stripe_ = (next_stripe_ + 1) % stripes_.size();
  }
  return 0;
}

void Connection::complete_read(const SendQueue& queue, void* fetch) {
  --std::ranges::find(stripes_, &queue, [](const Stripe& stripe) {
      return stripe.queue.get();
    })->reads;
  const auto done = std::ranges::find(fetches_, fetch, [](Fetch& each) -> void* { return &each; });
  if (--done->reads > 0 || done->posted_bytes < done->into.size()) return;
  end(done, true);
}

}  // namespace mpix::net::verbs
