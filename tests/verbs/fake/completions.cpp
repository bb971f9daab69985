// The fake device's polls and events, and the faults that come as events.
#include <sys/eventfd.h>

#include <algorithm>

#include "tests/verbs/fake/model.hpp"

namespace fake {
namespace {

using Lock = std::lock_guard<std::mutex>;

ibv_wc take_entry(Cq& cq) {
  const Entry entry = cq.entries.front();
  cq.entries.pop_front();
  if (entry.frees_sends != 0) {
    cq.promised -=
        static_cast<int>(entry.frees_sends - std::exchange(entry.qp->freed, entry.frees_sends));
  } else if (entry.qp != nullptr && entry.qp->srq == nullptr) {
    --cq.promised;
  }
  return entry.completion;
}

void begin_poll(const Cq& cq) {
  flap_if_due();
  world().census.fruitful_polls += cq.entries.empty() ? 0 : 1;
}

int poll_cq(ibv_cq* handle, int most, ibv_wc* completions) {
  Cq& cq = Cq::of(handle);
  const Inside inside(&cq);
  const Lock lock(world().mutex);
  begin_poll(cq);
  ++world().census.locked_polls;
  int count = 0;
  while (count < most && !cq.entries.empty()) completions[count++] = take_entry(cq);
  return count;
}

int step(Cq& cq) {
  if (cq.entries.empty()) return ENOENT;
  const ibv_wc completion = take_entry(cq);
  cq.wr_id = completion.wr_id;
  cq.status = completion.status;
  cq.byte_len = completion.byte_len;
  return 0;
}

int start_poll(ibv_cq_ex* handle, ibv_poll_cq_attr*) {
  Cq& cq = *static_cast<Cq*>(handle);
  cq.enter();
  const Lock lock(world().mutex);
  begin_poll(cq);
  if (cq.entries.empty()) cq.leave();
  return step(cq);
}

int next_poll(ibv_cq_ex* handle) {
  const Lock lock(world().mutex);
  return step(*static_cast<Cq*>(handle));
}

void end_poll(ibv_cq_ex* handle) {
  require(static_cast<Cq*>(handle)->in_use, "only a poll that has started is ended");
  static_cast<Cq*>(handle)->leave();
}

int req_notify_cq(ibv_cq* cq, int) {
  const Lock lock(world().mutex);
  Cq::of(cq).armed = true;
  return 0;
}

void raise(Context& context, const ibv_async_event& event) {
  context.events.push_back(event);
  eventfd_write(context.context.async_fd, 1);
}

}  // namespace

void install_polling(ibv_context_ops& operations) {
  operations.poll_cq = poll_cq;
  operations.req_notify_cq = req_notify_cq;
}

void install_polling(ibv_cq_ex& cq) {
  cq.start_poll = start_poll;
  cq.next_poll = next_poll;
  cq.end_poll = end_poll;
  cq.read_byte_len = [](ibv_cq_ex* handle) { return static_cast<Cq*>(handle)->byte_len; };
}

// As on mlx5, the SRQ's buffers that those entries name are not seen again.
void forget_entries(Qp& qp) {
  Cq& cq = cq_of(qp);
  std::erase_if(cq.entries, [&](const Entry& entry) {
    if (entry.qp == &qp && entry.frees_sends == 0 && qp.srq == nullptr) --cq.promised;
    return entry.qp == &qp;
  });
  cq.promised -= static_cast<int>(qp.posted - std::exchange(qp.freed, qp.posted));
  cq.promised -= static_cast<int>(std::exchange(qp.receives, {}).size());
}

void change_port(Device& device, bool up) {
  if (std::exchange(device.up, up) == up) return;
  for (Context* const context : world().contexts) {
    if (context->device == &device)
      raise(*context, {{.port_num = 1}, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR});
  }
  run_all();
}

void flap_if_due() {
  if (world().design.flap == 0) return;
  static const auto start = std::chrono::steady_clock::now();
  const auto phase = (std::chrono::steady_clock::now() - start) /
                     std::chrono::milliseconds(world().design.flap) % 4;
  change_port(world().devices.at(0), phase != 1);
  change_port(world().devices.at(1), phase != 3);
}

void set_port(int device, bool up) {
  const Lock lock(world().mutex);
  change_port(world().devices.at(device), up);
}

void break_cqs() {
  const Lock lock(world().mutex);
  for (Cq* const cq : world().cqs) {
    raise(own(cq->context), {{ibv_cq_ex_to_cq(cq)}, IBV_EVENT_CQ_ERR});
    ++cq->unacknowledged_events;
  }
}

}  // namespace fake

using namespace fake;

// Like the real ones, the two that read an event block unless the descriptor was told not to.
int ibv_get_cq_event(ibv_comp_channel* handle, ibv_cq** cq, void** context) {
  const Lock lock(world().mutex);
  eventfd_t one = 0;
  if (eventfd_read(handle->fd, &one) != 0) return -1;
  auto& events = static_cast<Channel*>(handle)->events;
  *cq = ibv_cq_ex_to_cq(events.front());
  *context = events.front()->cq_context;
  ++events.front()->unacknowledged_events;
  events.pop_front();
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned count) {
  const Lock lock(world().mutex);
  Cq::of(cq).unacknowledged_events -= static_cast<int>(count);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const Lock lock(world().mutex);
  eventfd_t one = 0;
  if (eventfd_read(context->async_fd, &one) != 0) return -1;
  auto& events = own(context).events;
  *event = events.front();
  events.pop_front();
  return 0;
}

void ibv_ack_async_event(ibv_async_event* event) {
  if (event->event_type == IBV_EVENT_CQ_ERR) ibv_ack_cq_events(event->element.cq, 1);
}
