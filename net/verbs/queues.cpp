// Opens an endpoint's queues, and keeps count of what is posted on them.
#include "net/verbs/queues.hpp"

#include <algorithm>
#include <bit>

namespace mpix::net::verbs {
namespace {

constexpr std::uint64_t next_use = std::uint64_t{1} << 18;  // above a wr_id's index and kind

std::uint64_t work_id(Queues::Work work, std::size_t index) {
  return static_cast<std::uint64_t>(work) << 16 | index;
}

}  // namespace

Queues::Queues(Adapter& adapter, const QueueSizes& sizes, std::uint32_t queue_key, Alarm& alarm)
    : adapter_(adapter), sizes_(sizes) {
  const Limits& limits = adapter.limits();
  lay_out_buffers();
  open_thread_domain();
  cq_.reset(ibv_create_cq(adapter.context(), sizes.cq_entries, &alarm, adapter.channel(), 0));
  if (!cq_) adapter.fail("ibv_create_cq", errno, "max_cq", limits.max_cq);
  if (sizes.shared_receives > 0) {
    ibv_srq_init_attr request{};
    request.attr.max_wr = sizes.shared_receives;
    request.attr.max_sge = 1;
    srq_.reset(ibv_create_srq(queue_domain(), &request));
    if (!srq_) adapter.fail("ibv_create_srq", errno, "max_srq", limits.max_srq);
  }
  open_datagrams(queue_key);
  if (const int error = repost_all()) adapter.fail("ibv_post_recv", error);
}

void Queues::lay_out_buffers() {
  const std::size_t bytes = sizes_.buffer_bytes();
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) adapter_.fail("mmap", errno);
  memory_ = Mapping(static_cast<std::byte*>(memory), Unmap{bytes});
  // After a fork, an older kernel would leave the device writing to the child's pages.
  madvise(memory, bytes, MADV_DONTFORK);
  region_ = adapter_.pin(memory, bytes, IBV_ACCESS_LOCAL_WRITE);
  if (!region_) adapter_.fail("ibv_reg_mr", errno);
  local_key_ = region_->lkey;

  std::byte* next = memory_.get();
  slots_.resize(sizes_.send_slots);
  for (std::size_t i = 0; i < slots_.size(); ++i, next += sizes_.slot_bytes) {
    slots_[i].buffer = next;
    slots_[i].id = work_id(Work::send, i);
    slots_[i].next = std::exchange(free_, &slots_[i]);
  }
  const auto lay_out = [&](Receives& receives, Work work, int count, std::uint32_t each) {
    receives.requests.resize(count);
    receives.buffers.resize(count);
    receives.batch = std::clamp(count / 8, 1, 16);
    for (int i = 0; i < count; ++i, next += each) {
      receives.buffers[i] = {reinterpret_cast<std::uintptr_t>(next), each, local_key_};
      receives.requests[i] = {work_id(work, i), receives.spent, &receives.buffers[i], 1};
      receives.spent = &receives.requests[i];
    }
  };
  lay_out(shared_, Work::shared_receive, sizes_.shared_receives, sizes_.slot_bytes);
  lay_out(datagram_, Work::datagram_receive, sizes_.datagram_receives,
          sizes_.datagram_buffer_bytes());
  datagram_.skipped = sizeof(ibv_grh);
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

void Queues::create_qp(SendQueue& queue, int depth) {
  // No query tells the inline limit: a device refuses more than it has.
  for (std::uint32_t inline_bytes = sizes_.inline_bytes; !queue.qp; inline_bytes /= 2) {
    ibv_qp_init_attr request{};
    request.send_cq = request.recv_cq = cq_.get();
    request.qp_type = queue.connected ? IBV_QPT_RC : IBV_QPT_UD;
    request.cap.max_send_wr = depth;
    request.cap.max_send_sge = 1;
    request.cap.max_inline_data = inline_bytes;
    if (queue.connected) {
      request.srq = srq_.get();
    } else {
      request.cap.max_recv_wr = sizes_.datagram_receives;
      request.cap.max_recv_sge = 1;
    }
    queue.qp.reset(ibv_create_qp(queue_domain(), &request));
    if (!queue.qp && (errno != EINVAL || inline_bytes == 0)) {
      adapter_.fail("ibv_create_qp", errno, "max_qp", adapter_.limits().max_qp);
    }
    queue.inline_bytes = std::min(request.cap.max_inline_data, most_inline_bytes);
  }
  queue.depth = depth;
  queue.signal_interval = std::max(queue.connected ? depth / 2 : depth / 8, 1);
}

void Queues::open_datagrams(std::uint32_t queue_key) {
  create_qp(datagrams_, sizes_.send_slots);
  ibv_qp_attr attributes = adapter_.initial_attributes();
  attributes.qkey = queue_key;
  for (const auto& [state, mask] :
       {std::pair<ibv_qp_state, int>{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN}}) {
    attributes.qp_state = state;
    if (const int error = ibv_modify_qp(datagrams_.qp.get(), &attributes, IBV_QP_STATE | mask)) {
      adapter_.fail("ibv_modify_qp", error);
    }
  }
}

std::unique_ptr<SendQueue> Queues::open_connected(PeerLink& link) {
  // So that retire() needs no memory.
  retired_.reserve(std::bit_ceil(static_cast<std::size_t>(connected_count_) + 1));
  auto queue = std::make_unique<SendQueue>();
  queue->link = &link;
  queue->connected = true;
  create_qp(*queue, sizes_.rc_depth);
  ibv_qp_attr attributes = adapter_.initial_attributes();
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ;
  if (const int error =
          ibv_modify_qp(queue->qp.get(), &attributes,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)) {
    adapter_.fail("ibv_modify_qp", error);
  }
  ++connected_count_;
  ++connected_total_;
  return queue;
}

// Destroying the QP at once could take its entries out of the CQ, and their SRQ buffers with them.
void Queues::retire(std::unique_ptr<SendQueue> queue) {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(queue->qp.get(), &attributes, IBV_QP_STATE);
  queue->link = nullptr;
  retired_.push_back(std::move(queue));
}

void Queues::reap() {
  for (const auto& queue : std::span(retired_).first(ripe_)) {
    queue->qp.reset();
    while (queue->posted > 0) release_oldest(*queue);
    --connected_count_;
  }
  retired_.erase(retired_.begin(), retired_.begin() + static_cast<std::ptrdiff_t>(ripe_));
  ripe_ = retired_.size();
}

int Queues::read(SendQueue& queue, const ibv_sge& into, const RemoteKey& from, void* fetch) {
  ibv_sge buffer = into;
  ibv_send_wr request{};
  request.sg_list = &buffer;
  request.opcode = IBV_WR_RDMA_READ;
  request.wr.rdma = {from.address, static_cast<std::uint32_t>(from.key)};
  return post(queue, request, fetch, true);
}

void Queues::release_oldest(SendQueue& queue) {
  SendSlot& slot = *queue.oldest;
  queue.oldest = std::exchange(slot.next, free_);
  free_ = &slot;
  slot.id += next_use;
  connected_posted_ -= queue.connected ? 1 : 0;
  if (--queue.posted < queue.tail) {
    --queue.tail;
    --tails_;
  }
}

Queues::Completed Queues::complete_send(const ibv_wc& entry) {
  const SendSlot& slot = slots_[static_cast<std::uint16_t>(entry.wr_id)];
  if (slot.id != entry.wr_id) return {};
  while (slot.id == entry.wr_id) release_oldest(*slot.queue);
  return {slot.queue, slot.read};
}

int Queues::repost_all() {
  ibv_recv_wr* refused = nullptr;
  int error = 0;
  if (shared_.spent != nullptr) error = ibv_post_srq_recv(srq_.get(), shared_.spent, &refused);
  if (error == 0 && datagram_.spent != nullptr) {
    error = ibv_post_recv(datagrams_.qp.get(), datagram_.spent, &refused);
  }
  shared_.spent = datagram_.spent = nullptr;
  shared_.spent_count = datagram_.spent_count = 0;
  return error;
}

}  // namespace mpix::net::verbs
