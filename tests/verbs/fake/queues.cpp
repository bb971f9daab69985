// Creates, changes and destroys the fake device's CQs, SRQs and QPs.
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "tests/verbs/fake/model.hpp"

using namespace fake;

namespace {

constexpr std::uint64_t page = 4096;

// Hardware keeps a queue in a ring whose size is a power of two.
std::uint64_t ring(std::uint64_t entries, std::uint64_t each) {
  return entries == 0 ? 0 : std::max(std::bit_ceil(entries * each), page);
}

int& count_of(ibv_qp_type type) {
  Census& census = world().census;
  if (type == IBV_QPT_XRC_SEND) return census.xrc_sending_qps;
  if (type == IBV_QPT_XRC_RECV) return census.xrc_receiving_qps;
  return type == IBV_QPT_RC ? census.rc_qps : census.ud_qps;
}

Qp* add_qp(ibv_context* context, Parent& parent, ibv_qp_type type, std::uint64_t bytes) {
  errno = ENOMEM;
  if (std::ssize(world().qps) == world().design.max_qp || refuses("ibv_create_qp") ||
      !charge(bytes)) {
    return nullptr;
  }
  auto* const qp = make<Qp>(parent);
  qp->context = context;
  qp->qp_type = type;
  qp->qp_num = world().next_number++;
  qp->device = own(context).device;
  qp->charge = bytes;
  world().qps[qp->qp_num] = qp;
  ++count_of(type);
  return qp;
}

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* request) {
  require((request->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0, "an extended CQ has no lock");
  ibv_cq* const cq = ibv_create_cq(context, static_cast<int>(request->cqe), request->cq_context,
                                   request->channel, 0);
  if (cq == nullptr) return nullptr;
  install_polling(Cq::of(cq));
  return &Cq::of(cq);
}

ibv_srq* create_srq_ex(ibv_context* /*context*/, ibv_srq_init_attr_ex* request) {
  require(request->srq_type == IBV_SRQT_XRC, "an extended SRQ is for XRC");
  ibv_srq_init_attr plain{nullptr, request->attr};
  auto* const srq = static_cast<Srq*>(ibv_create_srq(request->pd, &plain));
  if (srq == nullptr) return nullptr;
  const std::lock_guard lock(world().mutex);
  srq->handle = world().next_number++;
  srq->xrc_domain = static_cast<XrcDomain*>(request->xrcd);
  srq->cq = &Cq::of(request->cq);
  srq->cq->promised += static_cast<int>(srq->depth);
  ++srq->xrc_domain->children;
  ++srq->cq->children;
  world().xrc_srqs[srq->handle] = srq;
  return srq;
}

int get_srq_num(ibv_srq* srq, std::uint32_t* number) {
  *number = srq->handle;
  return 0;
}

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* request) {
  const auto lock = enter_kernel("ibv_create_qp");
  require(request->qp_type == IBV_QPT_XRC_RECV && request->comp_mask == IBV_QP_INIT_ATTR_XRCD,
          "an extended QP is an XRC target");
  auto& domain = *static_cast<XrcDomain*>(request->xrcd);
  Qp* const qp = add_qp(context, domain, request->qp_type, 0);
  if (qp != nullptr) qp->xrc_domain = &domain;
  return qp;
}

// The attributes that the kernel's table demands of a change to that state.
int needed_for(ibv_qp_type type, ibv_qp_state state) {
  const bool ud = type == IBV_QPT_UD;
  if (state == IBV_QPS_INIT)
    return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  if (ud) return state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0;
  if (state == IBV_QPS_RTS) {
    return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
           IBV_QP_MAX_QP_RD_ATOMIC;
  }
  return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
         (type == IBV_QPT_XRC_SEND ? 0 : IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

}  // namespace

void fake::install_queues(verbs_context& context) {
  if (world().design.extended_cqs != 0) context.create_cq_ex = create_cq_ex;
  if (world().design.xrc == 0) return;
  context.create_srq_ex = create_srq_ex;
  context.get_srq_num = get_srq_num;
  context.create_qp_ex = create_qp_ex;
}

ibv_cq* ibv_create_cq(ibv_context* context, int size, void* user, ibv_comp_channel* channel, int) {
  const auto lock = enter_kernel("ibv_create_cq");
  require(size <= world().design.max_cqe, "a CQ is no larger than max_cqe");
  const std::uint64_t bytes = ring(size + 1, 64) + page;  // with a page of doorbell records
  errno = ENOMEM;
  if (world().census.cqs == world().design.max_cq || refuses("ibv_create_cq") || !charge(bytes)) {
    return nullptr;
  }
  auto* const cq = make<Cq>(*static_cast<Channel*>(channel));
  cq->context = context;
  cq->channel = channel;
  cq->cq_context = user;
  cq->cqe = world().census.last_cq_size = size;
  cq->charge = bytes;
  world().cqs.insert(cq);
  ++world().census.cqs;
  return ibv_cq_ex_to_cq(cq);
}

int ibv_destroy_cq(ibv_cq* handle) {
  auto* const cq = &Cq::of(handle);
  std::unique_lock lock(world().mutex);
  for (int waits = 0; cq->unacknowledged_events > 0; ++waits) {
    require(waits < 10'000, "events are acknowledged, or destroying a CQ hangs");
    lock.unlock();
    usleep(1000);
    lock.lock();
  }
  auto& channel = *static_cast<Channel*>(cq->channel);
  eventfd_t one = 0;
  for (auto unread = std::erase(channel.events, cq); unread > 0; --unread) {
    eventfd_read(channel.fd, &one);
  }
  world().cqs.erase(cq);
  --world().census.cqs;
  return destroy(cq, channel);
}

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* request) {
  const auto lock = enter_kernel("ibv_create_srq");
  require(world().design.srqs != 0, "the device has SRQs");
  const std::uint64_t bytes = ring(request->attr.max_wr + 1, 32);
  if (refuses("ibv_create_srq") || !charge(bytes)) return nullptr;
  auto* const srq = make<Srq>(own(domain));
  srq->context = domain->context;
  srq->pd = domain;
  srq->depth = request->attr.max_wr;
  srq->charge = bytes;
  return srq;
}

int ibv_destroy_srq(ibv_srq* handle) {
  const auto lock = enter_kernel("ibv_destroy_srq");
  auto* const srq = static_cast<Srq*>(handle);
  if (srq->xrc_domain != nullptr) {
    --srq->xrc_domain->children;
    --srq->cq->children;
    world().xrc_srqs.erase(srq->handle);
    run_all();
  }
  return destroy(srq, own(srq->pd));
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* request) {
  const auto lock = enter_kernel("ibv_create_qp");
  const ibv_qp_cap& capacity = request->cap;
  const bool rc = request->qp_type != IBV_QPT_UD;
  require(request->send_cq == request->recv_cq || request->qp_type == IBV_QPT_XRC_SEND,
          "an endpoint has one CQ");
  require(own(domain).thread != nullptr || world().design.thread_domains == 0 ||
              !world().design.fail.empty(),
          "a QP lies in a thread domain where the device has them");
  if (world().design.rounds_inline == 0) errno = EINVAL;
  if (static_cast<int>(capacity.max_inline_data) > world().design.max_inline) return nullptr;
  const std::uint64_t entry = ((rc ? 192 : 64) + 4 + capacity.max_inline_data + 63) / 64 * 64;
  const std::uint64_t bytes = ring(capacity.max_send_wr, entry) + ring(capacity.max_recv_wr, 16);
  Qp* const qp = add_qp(domain->context, own(domain), request->qp_type, bytes);
  if (qp == nullptr) return nullptr;
  qp->pd = domain;
  qp->send_cq = qp->recv_cq = request->send_cq;
  qp->srq = request->srq;
  qp->capacity = capacity;
  ++cq_of(*qp).children;
  if (qp->srq != nullptr) ++static_cast<Srq*>(qp->srq)->children;
  return qp;
}

int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* attributes, int mask) {
  Qp& qp = *static_cast<Qp*>(handle);
  const bool rc = qp.qp_type != IBV_QPT_UD;
  const ibv_qp_state state = attributes->qp_state;
  const Inside cleaning(state == IBV_QPS_RESET ? &cq_of(qp) : nullptr);
  const auto lock = enter_kernel("ibv_modify_qp");
  if (state == IBV_QPS_RESET) {
    forget_entries(qp);
    qp.state = state;
    return 0;
  }
  if (state == IBV_QPS_ERR) {
    stop(qp);
    return 0;
  }
  if (state != qp.state + 1) return EINVAL;
  if (refuses("ibv_modify_qp")) return ENOMEM;
  require(mask == (IBV_QP_STATE | needed_for(qp.qp_type, state)),
          "a change of state carries just the attributes that it needs");
  if (state == IBV_QPS_INIT) {
    require(rc || attributes->qkey >> 31 == 0, "a Q_Key's top bit is clear");
    world().census.last_partition_index = attributes->pkey_index;
    qp.attributes = *attributes;
  } else if (state == IBV_QPS_RTR && rc) {
    check_path(attributes->ah_attr, qp.context);
    if (!resolves(attributes->ah_attr, *qp.device)) return ETIMEDOUT;
    require(attributes->min_rnr_timer != 0, "the RNR timer is not code 0, which is 655 ms");
    require(attributes->max_dest_rd_atomic <= qp.device->read_depth, "reads are within the limit");
    qp.attributes.ah_attr = attributes->ah_attr;
    qp.attributes.path_mtu = attributes->path_mtu;
    qp.attributes.dest_qp_num = attributes->dest_qp_num;
    qp.attributes.rq_psn = attributes->rq_psn;
    qp.attributes.max_dest_rd_atomic = attributes->max_dest_rd_atomic;
  } else if (state == IBV_QPS_RTS) {
    require(!rc || attributes->retry_cnt <= 6, "retry_cnt is 6 or less");
    qp.attributes.sq_psn = attributes->sq_psn;
    qp.attributes.max_rd_atomic = attributes->max_rd_atomic;
  }
  qp.state = state;
  return 0;
}

int ibv_destroy_qp(ibv_qp* handle) {
  auto* const qp = static_cast<Qp*>(handle);
  const Inside cleaning(qp->xrc_domain == nullptr ? &cq_of(*qp) : nullptr);
  const auto lock = enter_kernel("ibv_destroy_qp");
  world().qps.erase(qp->qp_num);
  --count_of(qp->qp_type);
  if (qp->xrc_domain != nullptr) return destroy(qp, *qp->xrc_domain);
  forget_entries(*qp);
  --cq_of(*qp).children;
  if (qp->srq != nullptr) --static_cast<Srq*>(qp->srq)->children;
  return destroy(qp, own(qp->pd));
}
