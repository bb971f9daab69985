// An endpoint's own verbs objects: its thread domain, CQ, UD QP, SRQ and registered buffers, and
// the one send budget that all of its QPs draw on. Used under the endpoint's lock.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "net/verbs/adapter.hpp"
#include "net/verbs/wire_format.hpp"

namespace mpix::net::verbs {

struct SendQueue;
class PeerLink;

// Every work request holds one, from its post until a completion at or behind it is polled.
// Hardware frees an unsignalled request's place no sooner, and completes it if the QP fails.
struct SendSlot {
  SendSlot* next = nullptr;
  SendQueue* queue = nullptr;
  void* read = nullptr;  // for an RDMA read, its fetch
  std::byte* buffer = nullptr;
  std::uint64_t id = 0;  // the wr_id; changes with each use, so a destroyed QP's entries miss
};

// A QP, and what is posted on its send queue.
struct SendQueue {
  Owned<ibv_qp> qp;
  PeerLink* link = nullptr;  // null for the UD QP, and once retired
  bool connected = false;
  int depth = 0;
  int signal_interval = 0;
  std::uint32_t inline_bytes = 0;
  int posted = 0;
  int tail = 0;  // unsignalled requests with no signalled one behind them
  SendSlot* oldest = nullptr;
  SendSlot* newest = nullptr;
};

inline constexpr std::uint32_t most_inline_bytes = 256;

// Where a datagram goes.
struct Destination {
  ibv_ah* handle = nullptr;
  std::uint32_t queue_pair = 0;
  std::uint32_t queue_key = 0;
};

class Queues {
 public:
  // The kind is in the wr_id, since a failed completion has no valid opcode.
  enum class Work : std::uint8_t { send, datagram_receive, shared_receive };
  static Work work_of(const ibv_wc& entry) { return static_cast<Work>(entry.wr_id >> 16 & 3); }

  // Throws Failure.
  Queues(Adapter& adapter, const QueueSizes& sizes, std::uint32_t queue_key, Alarm& alarm);

  Adapter& adapter() const { return adapter_; }
  const QueueSizes& sizes() const { return sizes_; }
  ibv_cq* cq() const { return cq_.get(); }
  SendQueue& datagrams() { return datagrams_; }
  std::uint32_t datagram_number() const { return datagrams_.qp->qp_num; }

  // The RC QPs that exist, and that ever did.
  int connected_count() const { return connected_count_; }
  std::uint64_t connected_total() const { return connected_total_; }

  // An RC QP in state INIT, on the CQ and the SRQ. Throws Failure.
  std::unique_ptr<SendQueue> open_connected(PeerLink& link);
  // Stops the QP now. It is destroyed by reap(), when its last completions have been seen.
  void retire(std::unique_ptr<SendQueue> queue);
  bool has_retired() const { return !retired_.empty(); }
  // Call at intervals, when the CQ has been found empty. Ends the QPs retired before the last call.
  void reap();

  // The buffer for the queue's next request, or null if there is no room for one.
  std::byte* next_buffer(const SendQueue& queue) const {
    // RC leaves a quarter of the budget to UD, since a stopped peer holds its RC sends for ever.
    const bool full = queue.posted == queue.depth || free_ == nullptr ||
                      (queue.connected && 4 * connected_posted_ >= 3 * sizes_.send_slots);
    return full ? nullptr : free_->buffer;
  }
  // Each uses the room that next_buffer() found, and returns an errno value.
  // The bytes lie in that buffer, or anywhere if they are few enough to go inline.
  int send(SendQueue& queue, std::span<const std::byte> bytes, const Destination& destination,
           bool signal);
  int read(SendQueue& queue, const ibv_sge& into, const RemoteKey& from, void* fetch);

  // Whether a QP that falls idle should send once more, signalled, to give its slots back.
  bool should_signal_tail(const SendQueue& queue) const {
    return queue.tail > 0 && 8 * tails_ >= sizes_.send_slots;
  }

  // Frees the slots that a send completion covers. The queue is null if its QP is gone.
  struct Completed {
    SendQueue* queue = nullptr;
    void* read = nullptr;
  };
  Completed complete_send(const ibv_wc& entry);

  // The bytes of a receive completion, valid until the next repost().
  std::span<const std::byte> take_received(const ibv_wc& entry) {
    Receives& receives = work_of(entry) == Work::shared_receive ? shared_ : datagram_;
    const auto index = static_cast<std::uint16_t>(entry.wr_id);
    ibv_recv_wr& request = receives.requests[index];
    request.next = std::exchange(receives.spent, &request);
    ++receives.spent_count;
    if (entry.status != IBV_WC_SUCCESS || entry.byte_len < receives.skipped) return {};
    return {reinterpret_cast<const std::byte*>(request.sg_list->addr) + receives.skipped,
            entry.byte_len - receives.skipped};
  }
  // Posts the buffers that were taken, once they make a batch. Returns an errno value.
  int repost() {
    const bool due =
        shared_.spent_count >= shared_.batch || datagram_.spent_count >= datagram_.batch;
    return due ? repost_all() : 0;
  }

 private:
  struct Receives {
    std::vector<ibv_recv_wr> requests;
    std::vector<ibv_sge> buffers;
    ibv_recv_wr* spent = nullptr;
    int spent_count = 0;
    int batch = 1;
    std::uint32_t skipped = 0;  // bytes before the payload
  };

  ibv_pd* queue_domain() const { return parent_domain_ ? parent_domain_.get() : adapter_.domain(); }
  void open_thread_domain();
  void lay_out_buffers();
  void open_datagrams(std::uint32_t queue_key);
  void create_qp(SendQueue& queue, int depth);
  int post(SendQueue& queue, ibv_send_wr& request, void* read, bool signal);
  void release_oldest(SendQueue& queue);
  int repost_all();

  Adapter& adapter_;
  QueueSizes sizes_;
  std::vector<SendSlot> slots_;
  SendSlot* free_ = nullptr;
  int connected_posted_ = 0;
  int tails_ = 0;
  std::uint32_t local_key_ = 0;
  Receives datagram_;
  Receives shared_;
  std::size_t ripe_ = 0;  // of retired_
  int connected_count_ = 0;
  std::uint64_t connected_total_ = 0;

  // Destroyed from the bottom up.
  Mapping memory_;
  Owned<ibv_mr> region_;
  Owned<ibv_td> thread_domain_;
  Owned<ibv_pd> parent_domain_;
  Owned<ibv_cq> cq_;
  Owned<ibv_srq> srq_;
  SendQueue datagrams_;
  std::vector<std::unique_ptr<SendQueue>> retired_;
};

inline int Queues::send(SendQueue& queue, std::span<const std::byte> bytes,
                        const Destination& destination, bool signal) {
  ibv_sge buffer{reinterpret_cast<std::uintptr_t>(bytes.data()),
                 static_cast<std::uint32_t>(bytes.size()), local_key_};
  // Not zeroed: it is 128 bytes, of which a send reads few.
  ibv_send_wr request;
  request.sg_list = &buffer;
  request.opcode = IBV_WR_SEND;
  request.send_flags = bytes.size() <= queue.inline_bytes ? IBV_SEND_INLINE : 0;
  request.imm_data = 0;
  request.wr.ud = {destination.handle, destination.queue_pair, destination.queue_key};
  return post(queue, request, nullptr, signal);
}

// At most half of the budget and of each queue lies in tails, so whoever finds no room can count
// on a completion.
inline int Queues::post(SendQueue& queue, ibv_send_wr& request, void* read, bool signal) {
  SendSlot& slot = *free_;
  signal = signal || queue.tail + 1 >= queue.signal_interval || 2 * tails_ >= sizes_.send_slots;
  request.wr_id = slot.id;
  request.next = nullptr;
  request.num_sge = 1;
  if (signal) request.send_flags |= IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(queue.qp.get(), &request, &refused)) return error;

  free_ = std::exchange(slot.next, nullptr);
  slot.queue = &queue;
  slot.read = read;
  (queue.posted++ == 0 ? queue.oldest : queue.newest->next) = &slot;
  queue.newest = &slot;
  connected_posted_ += queue.connected ? 1 : 0;
  const int change = signal ? -queue.tail : 1;
  queue.tail += change;
  tails_ += change;
  return 0;
}

}  // namespace mpix::net::verbs
