// Opens a rail's queues, and later its connected QPs.
#include <algorithm>

#include "net/verbs/queues.hpp"

namespace mpix::net::verbs {
namespace {

std::uint64_t work_id(Queues::Work work, std::uint64_t above = 0) {
  return above << 18 | static_cast<std::uint64_t>(work) << 16;
}

// What to ask for next. No query tells the limit, and providers refuse more in different ways.
std::uint32_t less_inline(std::uint32_t refused) {
  for (const std::uint32_t bytes : {96, 64, 48}) {
    if (bytes < refused) return bytes;
  }
  return 0;
}

}  // namespace

Queues::Queues(Adapter& adapter, const QueueSizes& sizes, std::uint32_t queue_key, Errands& errands,
               threads::Doorbell* doorbell)
    : adapter_(adapter),
      errands_(errands),
      sizes_(sizes),
      alarm_{false, false, doorbell},
      queue_key_(queue_key),
      buffers_(adapter, sizes.buffer_bytes()) {
  lay_out_buffers();
  open_thread_domain();
  open_cq();
  if (sizes.shared_receives > 0) open_srq();
  create_qp(datagrams_, IBV_QPT_UD, sizes.send_slots, sizes.datagram_receives);
  if (const int error = adapter.start_datagrams(*datagrams_.qp, queue_key))
    adapter.fail("ibv_modify_qp", error);
  datagram_.serve(datagrams_.qp.get(), nullptr);
  shared_.serve(nullptr, srq_.get());
  for (Receives* receives : {&datagram_, &shared_}) {
    if (const int error = receives->post()) adapter.fail("ibv_post_recv", error);
  }
}

RailAddress Queues::address() const {
  RailAddress address;
  address.location = adapter_.location();
  address.queue_pair = datagrams_.qp->qp_num;
  address.connections = sizes_.rc_peers > 0 ? sizes_.connections : Connections::none;
  address.datagram_bytes = sizes_.datagram_bytes;
  address.datagram_receives = sizes_.datagram_receives;
  address.slot_bytes = sizes_.slot_bytes;
  address.connection_receives = sizes_.shared_receives + sizes_.own_receives;
  return address;
}

void Queues::lay_out_buffers() {
  local_key_ = buffers_.key();
  std::byte* next = buffers_.data();
  slots_.resize(sizes_.send_slots);
  for (std::size_t i = 0; i < slots_.size(); ++i, next += sizes_.slot_bytes) {
    slots_[i].buffer = next;
    slots_[i].id = work_id(Work::send) | i;
    slots_[i].next = std::exchange(free_, &slots_[i]);
  }
  shared_.lay_out(work_id(Work::shared_receive), next, local_key_, sizes_.shared_receives,
                  sizes_.slot_bytes);
  next += sizes_.shared_receives * sizes_.slot_bytes;
  datagram_.lay_out(work_id(Work::datagram_receive), next, local_key_, sizes_.datagram_receives,
                    sizes_.datagram_buffer_bytes());
}

// Gives the QPs a doorbell of their own and no locks. Not every device has them.
void Queues::open_thread_domain() {
  ibv_td_init_attr thread{};
  thread_domain_.reset(ibv_alloc_td(adapter_.context(), &thread));
  if (!thread_domain_) return;
  ibv_parent_domain_init_attr parent{};
  parent.pd = adapter_.domain();
  parent.td = thread_domain_.get();
  parent_domain_.reset(ibv_alloc_parent_domain(adapter_.context(), &parent));
  if (!parent_domain_) thread_domain_.reset();
}

void Queues::open_cq() {
  if (adapter_.prefers_extended_cq()) {
    ibv_cq_init_attr_ex request{};
    request.cqe = sizes_.cq_entries;
    request.cq_context = &alarm_;
    request.channel = adapter_.channel();
    request.wc_flags = IBV_WC_EX_WITH_BYTE_LEN;
    request.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
    request.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
    extended_cq_ = ibv_create_cq_ex(adapter_.context(), &request);
  }
  cq_.reset(extended_cq_ != nullptr ? ibv_cq_ex_to_cq(extended_cq_)
                                    : ibv_create_cq(adapter_.context(), sizes_.cq_entries, &alarm_,
                                                    adapter_.channel(), 0));
  if (!cq_) adapter_.fail("ibv_create_cq", errno, "max_cq", adapter_.limits().max_cq);
}

void Queues::open_srq() {
  const bool xrc = sizes_.connections == Connections::xrc;
  ibv_srq_init_attr_ex request{};
  request.attr.max_wr = sizes_.shared_receives;
  request.attr.max_sge = 1;
  request.comp_mask = IBV_SRQ_INIT_ATTR_PD;
  request.pd = queue_domain();
  if (xrc) {
    request.comp_mask |= IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
    request.srq_type = IBV_SRQT_XRC;
    request.xrcd = adapter_.xrc_domain();
    request.cq = cq_.get();
  }
  srq_.reset(ibv_create_srq_ex(adapter_.context(), &request));
  if (!srq_) adapter_.fail("ibv_create_srq", errno, "max_srq", adapter_.limits().max_srq);
  if (!xrc) return;
  if (const int error = ibv_get_srq_num(srq_.get(), &srq_number_))
    adapter_.fail("ibv_get_srq_num", error);
}

void Queues::create_qp(SendQueue& queue, ibv_qp_type type, int depth, int receives) const {
  for (std::uint32_t inline_bytes = sizes_.inline_bytes; !queue.qp;
       inline_bytes = less_inline(inline_bytes)) {
    ibv_qp_init_attr request{};
    request.qp_type = type;
    request.send_cq = cq_.get();
    if (type != IBV_QPT_XRC_SEND) request.recv_cq = cq_.get();
    if (type == IBV_QPT_RC) request.srq = srq_.get();
    request.cap.max_send_wr = depth;
    request.cap.max_send_sge = 1;
    request.cap.max_recv_wr = receives;
    request.cap.max_recv_sge = receives > 0 ? 1 : 0;
    request.cap.max_inline_data = inline_bytes;
    errno = EINVAL;
    queue.qp.reset(ibv_create_qp(queue_domain(), &request));
    if (!queue.qp && inline_bytes == 0)
      adapter_.fail("ibv_create_qp", errno, "max_qp", adapter_.limits().max_qp);
    queue.inline_bytes = std::min(request.cap.max_inline_data, most_inline_bytes) / 16 * 16;
  }
  queue.depth = depth;
  queue.signal_interval = std::max(queue.connected ? depth / 2 : depth / 8, 1);
}

std::list<SendQueue> Queues::reserve_connected() {
  std::list<SendQueue> queues(sizes_.qps_per_peer);
  for (SendQueue& queue : queues) queue.connected = true;
  // Packets use the first QP alone. Its record also stands for the connection in the count.
  SendQueue& first = queues.front();
  first.own = std::make_unique<SendQueue::OwnReceives>();
  first.own->id = work_id(Work::own_receive, connected_total_);
  if (sizes_.own_receives > 0) by_receives_.emplace(first.own->id, &first);
  ++connections_;
  connected_count_ += sizes_.qps_per_peer;
  connected_total_ += sizes_.qps_per_peer;
  return queues;
}

void Queues::open_connected(SendQueue& queue) const {
  const int receives = queue.own ? sizes_.own_receives : 0;
  const bool xrc = sizes_.connections == Connections::xrc;
  // Not every provider takes an RC QP with neither an SRQ nor a receive queue.
  create_qp(queue, xrc ? IBV_QPT_XRC_SEND : IBV_QPT_RC, sizes_.rc_depth,
            srq_ ? 0 : std::max(receives, 1));
  if (const int error = adapter_.prepare_connected(*queue.qp))
    adapter_.fail("ibv_modify_qp", error);
  if (receives == 0) return;
  SendQueue::OwnReceives& own = *queue.own;
  own.buffers = Buffers(adapter_, receives * sizes_.slot_bytes);
  own.receives.lay_out(own.id, own.buffers.data(), own.buffers.key(), receives, sizes_.slot_bytes);
  own.receives.serve(queue.qp.get(), nullptr);
}

}  // namespace mpix::net::verbs
