// The fake device's data path. Work is done inside the call that makes it possible.
#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>

#include "tests/verbs/fake/model.hpp"

namespace fake {
namespace {

using Lock = std::lock_guard<std::mutex>;

constexpr std::uint32_t routing_header = 40;
constexpr std::uint32_t garbage = 0xdead;

Qp* find_qp(std::uint32_t number) {
  const auto found = world().qps.find(number);
  return found == world().qps.end() ? nullptr : found->second;
}

char* within(const ibv_sge& buffer, std::uintptr_t start, std::size_t length) {
  const bool inside = buffer.addr >= start && buffer.addr + buffer.length <= start + length;
  return inside ? reinterpret_cast<char*>(buffer.addr) : nullptr;
}

// Null unless the key opens all of the bytes, in that domain, in that way.
char* memory(ibv_pd* domain, const ibv_sge& buffer, unsigned access) {
  const auto found = world().regions.find(buffer.lkey);
  if (found == world().regions.end()) return nullptr;
  const Region& region = *found->second;
  if (region.pd != own(domain).protection || (region.access & access) != access) return nullptr;
  return within(buffer, reinterpret_cast<std::uintptr_t>(region.addr), region.length);
}

// Likewise for a peer's request, which may also come through a window of that QP.
char* remote_memory(const Qp& qp, ibv_pd* domain, const ibv_sge& buffer, unsigned access) {
  if ((qp.attributes.qp_access_flags & access) == 0) return nullptr;
  const auto found = world().windows.find(buffer.lkey >> 8);
  if (found == world().windows.end()) return memory(domain, buffer, access);
  const Window& window = *found->second;
  const bool opens = window.binding.mr != nullptr && window.bound_key == buffer.lkey &&
                     window.queue_pair == qp.qp_num &&
                     (window.binding.mw_access_flags & access) != 0;
  return opens ? within(buffer, window.binding.addr, window.binding.length) : nullptr;
}

// Where a message lands: for XRC, with the SRQ that it names.
struct Landing {
  ibv_pd* domain;
  Cq* cq;
  Qp* qp;
  std::deque<Receive>* receives;
};

Landing landing_at(Qp& qp) {
  return {qp.pd, &cq_of(qp), &qp,
          qp.srq != nullptr ? &static_cast<Srq*>(qp.srq)->receives : &qp.receives};
}

void complete(Cq& cq, Entry entry) {
  if (entry.completion.status != IBV_WC_SUCCESS) {
    entry.completion.opcode = IBV_WC_BIND_MW;
    entry.completion.byte_len = garbage;
  }
  cq.entries.push_back(entry);
  require(std::ssize(cq.entries) <= cq.cqe, "a CQ never overruns");
  if (!std::exchange(cq.armed, false)) return;
  static_cast<Channel*>(cq.channel)->events.push_back(&cq);
  eventfd_write(cq.channel->fd, 1);
}

void complete_send(Qp& qp, const Send& send, ibv_wc_status status) {
  if (status == IBV_WC_SUCCESS && (send.request.send_flags & IBV_SEND_SIGNALED) == 0) return;
  ibv_wc completion{};
  completion.wr_id = send.request.wr_id;
  completion.status = status;
  completion.opcode = send.request.opcode == IBV_WR_SEND ? IBV_WC_SEND : IBV_WC_RDMA_READ;
  completion.byte_len = garbage;
  complete(cq_of(qp), {completion, &qp, send.count});
}

void fill_receive(const Landing& at, const Bytes& bytes, ibv_wc_status status) {
  const Receive receive = at.receives->front();
  at.receives->pop_front();
  const std::uint32_t skipped =
      at.qp != nullptr && at.qp->qp_type == IBV_QPT_UD ? routing_header : 0;
  ibv_wc completion{};
  completion.wr_id = receive.id;
  completion.opcode = IBV_WC_RECV;
  completion.byte_len = skipped + bytes.size();
  completion.status = completion.byte_len > receive.buffer.length ? IBV_WC_LOC_LEN_ERR : status;
  require(completion.status != IBV_WC_LOC_LEN_ERR || skipped != 0, "an RC send fits its receive");
  if (completion.status == IBV_WC_SUCCESS) {
    char* const into = memory(at.domain, receive.buffer, IBV_ACCESS_LOCAL_WRITE);
    require(into != nullptr, "a receive buffer is registered for writing");
    std::copy_n(bytes.data(), bytes.size(), into + skipped);
  }
  complete(*at.cq, {completion, at.qp});
}

Bytes bytes_of(const Qp& qp, const Send& send) {
  if ((send.request.send_flags & IBV_SEND_INLINE) != 0) return send.inline_copy;
  const char* const from = memory(qp.pd, send.buffer, 0);
  require(from != nullptr, "a send buffer is registered");
  return {from, from + send.buffer.length};
}

void arrive(const Datagram& datagram) {
  Qp* const qp = find_qp(datagram.queue_pair);
  if (qp == nullptr || qp->state != IBV_QPS_RTS) return;
  if (qp->receives.empty()) {
    ++world().census.overrun_datagrams;
  } else {
    fill_receive(landing_at(*qp), datagram.bytes, IBV_WC_SUCCESS);
  }
}

void send_datagram(Qp& qp, const Send& send) {
  const auto& to = send.request.wr.ud;
  const Datagram datagram{to.remote_qpn, bytes_of(qp, send)};
  require(std::ssize(datagram.bytes) <= qp.device->mtu, "a datagram fits the MTU");
  complete_send(qp, send, IBV_WC_SUCCESS);
  const Qp* const peer = find_qp(to.remote_qpn);
  if (peer == nullptr || peer->attributes.qkey != to.remote_qkey ||
      !reaches(*qp.device, *peer->device) ||
      !leads_to(static_cast<Handle*>(to.ah)->path, *peer->device) ||
      std::ssize(datagram.bytes) > peer->device->mtu) {
    return;
  }
  const auto happens = [] {
    return static_cast<int>(world().random() % 100) < world().design.loss;
  };
  if (happens()) return;
  if (happens()) arrive(datagram);
  if (happens() && !world().delayed) {
    world().delayed = datagram;
    return;
  }
  arrive(datagram);
  if (world().delayed) arrive(*std::exchange(world().delayed, {}));
}

ibv_wc_status access(Qp& qp, const Qp& peer, ibv_pd* peer_domain, const Send& send) {
  const bool reads = send.request.opcode == IBV_WR_RDMA_READ;
  const auto& remote = send.request.wr.rdma;
  char* const there =
      remote_memory(peer, peer_domain, {remote.remote_addr, send.buffer.length, remote.rkey},
                    reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
  if (there == nullptr) return IBV_WC_REM_ACCESS_ERR;
  if (!reads) {
    std::memcpy(there, bytes_of(qp, send).data(), send.buffer.length);
    world().census.bytes_written += send.buffer.length;
    return IBV_WC_SUCCESS;
  }
  require(qp.attributes.max_rd_atomic <= peer.attributes.max_dest_rd_atomic,
          "no more reads are in flight than the peer allows");
  char* const into = memory(qp.pd, send.buffer, IBV_ACCESS_LOCAL_WRITE);
  require(into != nullptr, "a read's buffer is registered for writing");
  std::memcpy(into, there, send.buffer.length);
  world().census.bytes_read += send.buffer.length;
  if (!std::exchange(qp.has_read, true)) ++world().census.reading_qps;
  return IBV_WC_SUCCESS;
}

ibv_wc_status change_window(const Qp& qp, const ibv_send_wr& request) {
  if (request.opcode == IBV_WR_LOCAL_INV) {
    Window& window = *world().windows.at(request.invalidate_rkey >> 8);
    require(window.binding.mr != nullptr && window.bound_key == request.invalidate_rkey &&
                window.queue_pair == qp.qp_num,
            "a window is invalidated by its key, on its QP");
    unbind(window);
    return IBV_WC_SUCCESS;
  }
  Window& window = *static_cast<Window*>(request.bind_mw.mw);
  const ibv_mw_bind_info& binding = request.bind_mw.bind_info;
  require(window.binding.mr == nullptr && window.bound_key != request.bind_mw.rkey,
          "a window is bound only while it is free, and under a new key");
  require(memory(qp.pd, {binding.addr, 1, binding.mr->lkey}, IBV_ACCESS_MW_BIND) != nullptr,
          "a window lies in a region that allows it");
  window.binding = binding;
  window.bound_key = request.bind_mw.rkey;
  window.queue_pair = qp.qp_num;
  ++static_cast<Region*>(binding.mr)->children;
  ++world().census.remote_regions;
  return IBV_WC_SUCCESS;
}

bool has_data(const ibv_send_wr& request) {
  return request.opcode != IBV_WR_BIND_MW && request.opcode != IBV_WR_LOCAL_INV;
}

// Nothing if a port is down, or the peer has no buffer for it yet.
std::optional<ibv_wc_status> send_connected(Qp& qp, Send& send) {
  if (!has_data(send.request)) return change_window(qp, send.request);
  Qp* const peer = find_qp(qp.attributes.dest_qp_num);
  if (peer == nullptr || peer->state == IBV_QPS_ERR) return IBV_WC_RETRY_EXC_ERR;
  if (!reaches(*qp.device, *peer->device)) return {};
  require(peer->state >= IBV_QPS_RTR, "nothing is sent before the peer is in RTR");
  require(leads_to(qp.attributes.ah_attr, *peer->device) &&
              peer->attributes.dest_qp_num == qp.qp_num &&
              peer->attributes.rq_psn == qp.attributes.sq_psn,
          "the ends of a connection agree");
  require(128 << qp.attributes.path_mtu == std::min(qp.device->mtu, peer->device->mtu),
          "a connection takes the smaller MTU");
  Landing landing{};
  if (qp.qp_type == IBV_QPT_XRC_SEND) {
    const auto found = world().xrc_srqs.find(send.request.qp_type.xrc.remote_srqn);
    if (found == world().xrc_srqs.end()) return IBV_WC_REM_INV_REQ_ERR;
    Srq& srq = *found->second;
    require(srq.xrc_domain == peer->xrc_domain, "an XRC send names an SRQ of its target's domain");
    landing = {srq.pd, srq.cq, nullptr, &srq.receives};
  } else {
    landing = landing_at(*peer);
  }
  if (send.request.opcode != IBV_WR_SEND) return access(qp, *peer, landing.domain, send);
  if (landing.receives->empty()) {
    world().census.rnr_waits += std::exchange(send.met_rnr, true) ? 0 : 1;
    return {};
  }
  fill_receive(landing, bytes_of(qp, send), IBV_WC_SUCCESS);
  return IBV_WC_SUCCESS;
}

void run(Qp& qp) {
  while (!qp.waiting.empty()) {
    const auto status =
        qp.state == IBV_QPS_ERR ? IBV_WC_WR_FLUSH_ERR : send_connected(qp, qp.waiting.front());
    if (!status) return;
    complete_send(qp, qp.waiting.front(), *status);
    qp.waiting.pop_front();
    if (*status != IBV_WC_SUCCESS) qp.state = IBV_QPS_ERR;
  }
}

// Any request may complete, if only because its QP fails.
void require_room(const Qp& qp) {
  const Cq& cq = cq_of(qp);
  const auto shared = qp.srq == nullptr ? 0 : static_cast<Srq*>(qp.srq)->depth;
  require(cq.promised + static_cast<int>(shared) <= cq.cqe, "a CQ holds all that is posted");
}

Send take_request(Qp& qp, const ibv_send_wr& request) {
  require(qp.state >= IBV_QPS_RTS, "a QP sends only from RTS on");
  require(qp.posted - qp.freed < qp.capacity.max_send_wr,
          "a send's place is free only when a completion at or behind it is polled");
  Send send{request, {}, {}, ++qp.posted};
  if (!has_data(request)) return send;
  require(request.num_sge == 1 && request.sg_list->length > 0, "no SGE is empty");
  send.buffer = *request.sg_list;
  require(static_cast<int>(send.buffer.length) <= world().design.max_message,
          "a request is within max_msg_sz");
  if ((request.send_flags & IBV_SEND_INLINE) != 0) {
    const unsigned unit = world().design.rounds_inline != 0 ? 16 : 1;
    require((send.buffer.length + unit - 1) / unit * unit <= qp.capacity.max_inline_data,
            "inline data is within the limit");
    const auto* const from = reinterpret_cast<const char*>(send.buffer.addr);
    send.inline_copy.assign(from, from + send.buffer.length);
    ++world().census.inline_sends;
  }
  return send;
}

int post_send(ibv_qp* handle, ibv_send_wr* request, ibv_send_wr** refused) {
  const Inside inside(own(handle->pd).thread);
  const Lock lock(world().mutex);
  Qp& qp = *static_cast<Qp*>(handle);
  const bool ud = qp.qp_type == IBV_QPT_UD;
  Census& census = world().census;
  ++census.doorbells;
  if (!qp.device->up && world().design.fails_qps_when_down != 0) stop(qp);
  for (; request != nullptr; request = request->next) {
    *refused = request;
    if (!ud && refuses("ibv_post_send")) return ENOMEM;
    Send send = take_request(qp, *request);
    ++census.sends;
    census.rc_sends += ud ? 0 : 1;
    census.signalled_sends += (request->send_flags & IBV_SEND_SIGNALED) != 0 ? 1 : 0;
    ++cq_of(qp).promised;
    require_room(qp);
    if (ud && qp.state == IBV_QPS_RTS) {
      send_datagram(qp, send);
    } else {
      qp.waiting.push_back(std::move(send));
      run(qp);
    }
  }
  return 0;
}

int post_recv(ibv_qp* handle, ibv_recv_wr* request, ibv_recv_wr**) {
  const Inside inside(own(handle->pd).thread);
  const Lock lock(world().mutex);
  Qp& qp = *static_cast<Qp*>(handle);
  const bool was_dry = qp.receives.empty();
  for (; request != nullptr; request = request->next) {
    qp.receives.push_back({request->wr_id, *request->sg_list});
    ++cq_of(qp).promised;
  }
  require(qp.receives.size() <= qp.capacity.max_recv_wr, "a receive queue does not overflow");
  require_room(qp);
  if (qp.state == IBV_QPS_ERR) stop(qp);
  if (was_dry) run_all();
  return 0;
}

int post_srq_recv(ibv_srq* handle, ibv_recv_wr* request, ibv_recv_wr**) {
  const Inside inside(own(handle->pd).thread);
  const Lock lock(world().mutex);
  Srq& srq = *static_cast<Srq*>(handle);
  const bool was_dry = srq.receives.empty();
  for (; request != nullptr; request = request->next) {
    srq.receives.push_back({request->wr_id, *request->sg_list});
  }
  require(srq.receives.size() <= srq.depth, "an SRQ does not overflow");
  if (was_dry) run_all();
  return 0;
}

void break_qps(ibv_qp_type type) {
  const Lock lock(world().mutex);
  for (const auto& [number, qp] : world().qps) {
    if (qp->qp_type == type) stop(*qp);
  }
}

}  // namespace

void run_all() {
  for (const auto& [number, qp] : world().qps) run(*qp);
}

void stop(Qp& qp) {
  qp.state = IBV_QPS_ERR;
  while (!qp.receives.empty()) fill_receive(landing_at(qp), {}, IBV_WC_WR_FLUSH_ERR);
  // Its own sends are flushed, and those that wait for it run out of retries.
  run_all();
}

void install_data_path(ibv_context_ops& operations) {
  operations.post_send = post_send;
  operations.post_recv = post_recv;
  operations.post_srq_recv = post_srq_recv;
  install_polling(operations);
}

void break_rc_qps() {
  break_qps(IBV_QPT_RC);
  break_qps(IBV_QPT_XRC_SEND);
}
void break_ud_qps() { break_qps(IBV_QPT_UD); }

void exhaust_retries() {
  const Lock lock(world().mutex);
  for (const auto& [number, qp] : world().qps) {
    if (qp->waiting.empty() || qp->waiting.front().met_rnr) continue;
    complete_send(*qp, qp->waiting.front(), IBV_WC_RETRY_EXC_ERR);
    qp->waiting.pop_front();
    stop(*qp);
  }
}

void inject(std::uint32_t queue_pair, const void* bytes, std::size_t length) {
  const Lock lock(world().mutex);
  const auto* const first = static_cast<const char*>(bytes);
  arrive({queue_pair, {first, first + length}});
}

}  // namespace fake
