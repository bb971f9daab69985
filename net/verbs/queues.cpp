// Keeps count of what is posted on a rail's queues, and keeps them in repair.
#include "net/verbs/queues.hpp"

#include <cstring>

#include "net/verbs/connection.hpp"

namespace mpix::net::verbs {
namespace {

constexpr std::uint64_t next_use = std::uint64_t{1} << 18;  // above a wr_id's index and kind

}  // namespace

int Queues::poll_extended(std::span<ibv_wc> entries) {
  ibv_poll_cq_attr attributes{};
  int error = ibv_start_poll(extended_cq_, &attributes);
  if (error != 0) return error == ENOENT ? 0 : -1;
  std::size_t count = 0;
  do {
    ibv_wc& entry = entries[count++];
    entry.wr_id = extended_cq_->wr_id;
    entry.status = extended_cq_->status;
    if (entry.status == IBV_WC_SUCCESS && work_of(entry) != Work::send)
      entry.byte_len = ibv_wc_read_byte_len(extended_cq_);
  } while (count < entries.size() && (error = ibv_next_poll(extended_cq_)) == 0);
  ibv_end_poll(extended_cq_);
  return error == 0 || error == ENOENT ? static_cast<int>(count) : -1;
}

int Queues::poll_with_care(std::span<ibv_wc> entries) {
  if (tidying_.busy()) return 0;
  if (tidies_) finish_tidying();
  if (health_ == Health::dead) return 0;
  const int count = poll_cq(entries);
  if (count == 0 && health_ == Health::emptying) {
    health_ = Health::sound;
    datagram_.take_all();
    if (const int error = datagram_.post()) die("ibv_post_recv failed", std::strerror(error));
  }
  unusual_ = health_ != Health::sound;
  return count;
}

bool Queues::arm() {
  if (alarm_.armed || alarm_.armed.exchange(true)) return false;
  if (health_ != Health::dead && ibv_req_notify_cq(cq_.get(), 0) != 0) alarm_.armed = false;
  return true;
}

std::span<const std::byte> Queues::take_unusual(const ibv_wc& entry) {
  switch (work_of(entry)) {
    case Work::shared_receive: return shared_.take(entry, due_receives_);
    case Work::own_receive: {
      const auto found = by_receives_.find(entry.wr_id >> 16 << 16);
      // A failed QP would flush the buffer again and again.
      if (found == by_receives_.end() || entry.status != IBV_WC_SUCCESS) return {};
      return found->second->own->receives.take(entry, due_receives_);
    }
    default:
      if (entry.status != IBV_WC_WR_FLUSH_ERR) return datagram_.take(entry, due_receives_);
      note_datagram_fault(ibv_wc_status_str(entry.status));
      return {};
  }
}

// A connected QP that refuses its receives has failed, which its peer finds out.
void Queues::repost_due() {
  while (due_receives_ != nullptr) {
    Receives& receives = *std::exchange(due_receives_, due_receives_->next_due);
    if (&receives == &datagram_ && health_ != Health::sound) continue;
    const int error = receives.post();
    if (error != 0 && &receives == &datagram_) note_datagram_fault(std::strerror(error));
    if (error != 0 && &receives == &shared_) die("ibv_post_srq_recv failed", std::strerror(error));
  }
}

// An inline write waits for the next request or poll. It is usually followed by more, or by a flush
// that travels right behind it, and then they all share a doorbell.
void Queues::post_tracked(SendQueue& queue, ibv_send_wr& request, Tracker& tracker,
                          std::size_t tag) {
  if (chain_queue_ != &queue || chain_length_ == chain_.size()) ring();
  chain_queue_ = &queue;
  Chained& own = chain_[chain_length_++];
  own.request = request;
  if (request.num_sge > 0) own.buffer = *request.sg_list;
  own.request.sg_list = &own.buffer;
  SendSlot& slot = occupy(queue, own.request, true);
  slot.tracker = &tracker;
  slot.tag = tag;
  if ((request.send_flags & IBV_SEND_INLINE) == 0) post_chain();
}

void Queues::post_chain() {
  const std::size_t length = std::exchange(chain_length_, 0);
  for (std::size_t i = 1; i < length; ++i) chain_[i - 1].request.next = &chain_[i].request;
  post(*chain_queue_, chain_[0].request);
}

// The refused requests keep their slots until the QP is reset or destroyed.
void Queues::note_refusal(SendQueue& queue, int error) {
  if (!queue.connected) return note_datagram_fault(std::strerror(error));
  if (queue.connection != nullptr) queue.connection->fail("ibv_post_send", std::strerror(error));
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

const SendSlot* Queues::complete_send(const ibv_wc& entry) {
  const SendSlot& slot = slots_[static_cast<std::uint16_t>(entry.wr_id)];
  if (slot.id != entry.wr_id) return nullptr;
  while (slot.id == entry.wr_id) release_oldest(*slot.queue);
  return &slot;
}

// Destroying the QPs at once could take their entries out of the CQ, and SRQ buffers with them.
void Queues::retire(std::list<SendQueue>& queues) { retired_.splice(retired_.end(), queues); }

void Queues::note_datagram_fault(const char* why) {
  if (health_ != Health::sound) return;
  health_ = Health::broken;
  unusual_ = true;
  fault_cause_ = why;
}

void Queues::die(const char* what, const char* why) {
  if (std::exchange(health_, Health::dead) == Health::dead) return;
  unusual_ = true;
  fault_ = what;
  fault_cause_ = why;
}

void Queues::keep_up() {
  if (alarm_.cq_failed.load(std::memory_order_relaxed)) die("the CQ failed");
  // While the port is down, some devices would fail the UD QP again, and destroying a QP can wait
  // for packets that are stuck in the port.
  if (tidies_ || health_ == Health::dead || !adapter_.up()) return;
  doomed_.swap(ripe_);
  ripe_.swap(retired_);
  resets_ = health_ == Health::broken;
  if (resets_) health_ = Health::resetting;
  if (doomed_.empty() && !resets_) return;
  tidies_ = unusual_ = true;
  errands_.start<&Queues::tidy>(tidying_, *this);
}

void Queues::tidy() {
  for (SendQueue& queue : doomed_) {
    queue.qp.reset();
    if (queue.own) const Buffers released = std::move(queue.own->buffers);
  }
  if (!resets_) return;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RESET;
  reset_error_ = ibv_modify_qp(datagrams_.qp.get(), &attributes, IBV_QP_STATE);
  if (reset_error_ == 0) reset_error_ = adapter_.start_datagrams(*datagrams_.qp, queue_key_);
}

void Queues::finish_tidying() {
  tidies_ = false;
  for (; !doomed_.empty(); doomed_.pop_front()) {
    SendQueue& queue = doomed_.front();
    while (queue.posted > 0) release_oldest(queue);
    --connected_count_;
    if (!queue.own) continue;
    by_receives_.erase(queue.own->id);
    --connections_;
  }
  if (health_ != Health::resetting) return;
  while (datagrams_.posted > 0) release_oldest(datagrams_);
  health_ = Health::emptying;
  if (reset_error_ != 0) die("the UD QP failed", fault_cause_);
}

}  // namespace mpix::net::verbs
