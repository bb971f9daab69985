// An endpoint's own verbs objects on one rail: its thread domain, CQ, UD QP, SRQ and registered
// buffers, and the one send budget that all of its QPs there draw on. Used under the endpoint's
// lock, but for the calls that are marked.
#pragma once

#include <list>
#include <unordered_map>

#include "net/verbs/receives.hpp"
#include "net/verbs/wire_format.hpp"

namespace mpix::net::verbs {

struct SendQueue;
struct SendSlot;
class Connection;

// Hears that a request other than a send has succeeded, unless its connection has failed.
class Tracker {
 public:
  virtual void completed(const SendSlot& slot) = 0;

 protected:
  ~Tracker() = default;
};

// Every work request holds one, from its post until a completion at or behind it is polled.
// Hardware frees an unsignalled request's place no sooner, and completes it if the QP fails.
struct SendSlot {
  SendSlot* next = nullptr;
  SendQueue* queue = nullptr;
  std::byte* buffer = nullptr;
  std::uint64_t id = 0;  // the wr_id; changes with each use, so a destroyed QP's entries miss
  Tracker* tracker = nullptr;
  std::size_t tag = 0;  // the tracker's
};

// A QP, and what is posted on its send queue.
struct SendQueue {
  struct OwnReceives {
    std::uint64_t id = 0;
    Buffers buffers;
    Receives receives;
  };

  std::unique_ptr<OwnReceives> own;  // where there is no SRQ; it outlives the QP
  Owned<ibv_qp> qp;
  Connection* connection = nullptr;  // null for the UD QP, and once the connection has failed
  bool connected = false;
  int depth = 0;
  int signal_interval = 0;
  std::uint32_t inline_bytes = 0;
  int posted = 0;
  int tail = 0;   // unsignalled requests with no signalled one behind them
  int reads = 0;  // in flight
  SendSlot* oldest = nullptr;
  SendSlot* newest = nullptr;
};

inline constexpr std::uint32_t most_inline_bytes = 256;

// Where a send goes.
struct Destination {
  ibv_ah* handle = nullptr;  // these three for UD
  std::uint32_t queue_pair = 0;
  std::uint32_t queue_key = 0;
  std::uint32_t srq_number = 0;  // for XRC
};

class Queues {
 public:
  // The kind is in the wr_id, since a failed completion has no valid opcode.
  enum class Work : std::uint8_t { send, datagram_receive, shared_receive, own_receive };
  static Work work_of(const ibv_wc& entry) { return static_cast<Work>(entry.wr_id >> 16 & 3); }

  // Blocks. Throws Failure.
  Queues(Adapter& adapter, const QueueSizes& sizes, std::uint32_t queue_key, Errands& errands,
         threads::Doorbell* doorbell);

  Adapter& adapter() const { return adapter_; }
  Errands& errands() const { return errands_; }
  const QueueSizes& sizes() const { return sizes_; }
  RailAddress address() const;
  std::uint32_t srq_number() const { return srq_number_; }
  SendQueue& datagrams() { return datagrams_; }

  // ---- The CQ ----

  // Fills in each entry's wr_id, status and byte_len, and returns how many there are.
  int poll(std::span<ibv_wc> entries) {
    if (unusual_) [[unlikely]] {
      return poll_with_care(entries);
    }
    return poll_cq(entries);
  }
  // Asks for an event at the next entry. False if that had been done already.
  bool arm();
  // Any thread may ask.
  bool is_armed() const { return alarm_.armed; }

  // Frees the slots that a send completion covers. Null if its QP is gone. The slot's contents are
  // valid until the next post.
  const SendSlot* complete_send(const ibv_wc& entry);
  // The bytes of a receive completion, valid until the next repost(). Empty if it failed.
  std::span<const std::byte> take_received(const ibv_wc& entry) {
    const Work work = work_of(entry);
    if (entry.status != IBV_WC_SUCCESS || work == Work::own_receive) [[unlikely]] {
      return take_unusual(entry);
    }
    return (work == Work::shared_receive ? shared_ : datagram_).take(entry, due_receives_);
  }
  // Posts the buffers that were taken, where they make a batch.
  void repost() {
    if (due_receives_ != nullptr) repost_due();
  }

  // ---- Sending ----

  // The buffer for the queue's next request, or null if there is no room for one.
  std::byte* next_buffer(const SendQueue& queue) const {
    // RC leaves a quarter of the budget to UD, since a stopped peer holds its RC sends for ever.
    const bool full = queue.posted == queue.depth || free_ == nullptr ||
                      (queue.connected && 4 * connected_posted_ >= 3 * sizes_.send_slots);
    return full ? nullptr : free_->buffer;
  }
  std::uint32_t local_key() const { return local_key_; }

  // These use the room that next_buffer() found. If the device refuses a request, its connection
  // fails, or the UD QP is repaired.
  //
  // The bytes lie in that buffer. With `chained` the send waits for ring(), or for the next request
  // that is not chained; without, they may lie anywhere if they are few enough to go inline.
  void send(SendQueue& queue, std::span<const std::byte> bytes, const Destination& destination,
            bool signal, bool chained);
  void post_tracked(SendQueue& queue, ibv_send_wr& request, Tracker& tracker, std::size_t tag);
  // Posts the chained sends with one doorbell.
  void ring() {
    if (chain_length_ > 0) post_chain();
  }

  // Whether a QP that falls idle should send once more, signalled, to give its slots back.
  bool should_signal_tail(const SendQueue& queue) const {
    return queue.tail > 0 && 8 * tails_ >= sizes_.send_slots;
  }

  // ---- Connected QPs ----

  // Those that exist or are being made, and those that ever did.
  int connected_count() const { return connected_count_; }
  std::uint64_t connected_total() const { return connected_total_; }
  bool has_room_to_connect() const { return connections_ < sizes_.rc_peers; }

  // The records of one connection's QPs, which count from now until they are reaped.
  std::list<SendQueue> reserve_connected();
  // Makes one of them, in state INIT. For an errand. Throws Failure.
  void open_connected(SendQueue& queue) const;
  // Takes them back, once they are stopped. They are destroyed when their last completions have
  // been seen.
  void retire(std::list<SendQueue>& queues);

  // ---- Upkeep ----

  // False while the UD QP is out of order. What would be sent then counts as lost.
  bool sends_datagrams() const { return health_ == Health::sound; }
  void note_datagram_fault(const char* why);
  // Null unless the rail can do nothing more. Both texts are static.
  const char* breakdown() const { return health_ == Health::dead ? fault_ : nullptr; }
  const char* breakdown_cause() const { return fault_cause_; }

  bool needs_upkeep() const {
    return health_ != Health::dead && (unusual_ || !retired_.empty() || !ripe_.empty() ||
                                       alarm_.cq_failed.load(std::memory_order_relaxed));
  }
  // Call at intervals, when the CQ has been found empty. Destroys the QPs that were retired before
  // the last call, and repairs the UD QP.
  void keep_up();

 private:
  enum class Health : std::uint8_t {
    sound,
    broken,     // the UD QP has failed
    resetting,  // an errand takes it back to RTS, under the same number
    emptying,   // its old entries are being polled
    dead,
  };
  struct Chained {
    ibv_send_wr request;
    ibv_sge buffer;
  };

  ibv_pd* queue_domain() const { return parent_domain_ ? parent_domain_.get() : adapter_.domain(); }
  void open_thread_domain();
  void open_cq();
  void open_srq();
  void lay_out_buffers();
  void create_qp(SendQueue& queue, ibv_qp_type type, int depth, int receives) const;

  int poll_cq(std::span<ibv_wc> entries) {
    const int count =
        extended_cq_ != nullptr
            ? poll_extended(entries)
            : ibv_poll_cq(cq_.get(), static_cast<int>(entries.size()), entries.data());
    if (count >= 0) [[likely]] {
      return count;
    }
    die("ibv_poll_cq failed");
    return 0;
  }
  int poll_extended(std::span<ibv_wc> entries);
  int poll_with_care(std::span<ibv_wc> entries);
  std::span<const std::byte> take_unusual(const ibv_wc& entry);
  void repost_due();

  SendSlot& occupy(SendQueue& queue, ibv_send_wr& request, bool signal);
  void post(SendQueue& queue, ibv_send_wr& first);
  void post_chain();
  void note_refusal(SendQueue& queue, int error);
  void release_oldest(SendQueue& queue);

  void tidy();
  void finish_tidying();
  void die(const char* what, const char* why = nullptr);

  Adapter& adapter_;
  Errands& errands_;
  QueueSizes sizes_;
  std::vector<SendSlot> slots_;
  SendSlot* free_ = nullptr;
  int connected_posted_ = 0;
  int tails_ = 0;
  std::uint32_t local_key_ = 0;
  bool unusual_ = false;  // the health is not sound, or an errand is tidying
  Health health_ = Health::sound;
  std::size_t chain_length_ = 0;
  ibv_cq_ex* extended_cq_ = nullptr;  // cq_ again, if it is one
  Receives* due_receives_ = nullptr;
  Receives datagram_;
  Receives shared_;
  Alarm alarm_;

  SendQueue* chain_queue_ = nullptr;
  std::array<Chained, 16> chain_{};
  std::unordered_map<std::uint64_t, SendQueue*> by_receives_;
  std::uint32_t queue_key_;
  std::uint32_t srq_number_ = 0;
  int connections_ = 0;
  int connected_count_ = 0;
  std::uint64_t connected_total_ = 0;
  const char* fault_ = nullptr;
  const char* fault_cause_ = nullptr;
  // Destroying or resetting a QP may take its entries out of the CQ, which has no lock. So the CQ
  // is not polled while this is busy.
  Errand tidying_;
  bool tidies_ = false;
  bool resets_ = false;
  int reset_error_ = 0;

  // Destroyed from the bottom up.
  Buffers buffers_;
  Owned<ibv_td> thread_domain_;
  Owned<ibv_pd> parent_domain_;
  Owned<ibv_cq> cq_;
  Owned<ibv_srq> srq_;
  SendQueue datagrams_;
  std::list<SendQueue> retired_;
  std::list<SendQueue> ripe_;
  std::list<SendQueue> doomed_;  // the errand's
};

inline void Queues::send(SendQueue& queue, std::span<const std::byte> bytes,
                         const Destination& destination, bool signal, bool chained) {
  // Not zeroed: it is 144 bytes, of which a send reads few.
  Chained alone;
  Chained* own = &alone;
  if (chained || chain_length_ > 0) [[unlikely]] {
    if (chain_queue_ != &queue || chain_length_ == chain_.size()) ring();
    chain_queue_ = &queue;
    own = &chain_[chain_length_++];
  }
  own->buffer = {reinterpret_cast<std::uintptr_t>(bytes.data()),
                 static_cast<std::uint32_t>(bytes.size()), local_key_};
  ibv_send_wr& request = own->request;
  request.sg_list = &own->buffer;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.send_flags = bytes.size() <= queue.inline_bytes ? IBV_SEND_INLINE : 0;
  request.imm_data = 0;
  request.wr.ud = {destination.handle, destination.queue_pair, destination.queue_key};
  request.qp_type.xrc.remote_srqn = destination.srq_number;
  occupy(queue, request, signal).tracker = nullptr;
  if (own == &alone) [[likely]] {
    post(queue, request);
  } else if (!chained) {
    post_chain();
  }
}

inline void Queues::post(SendQueue& queue, ibv_send_wr& first) {
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(queue.qp.get(), &first, &refused)) [[unlikely]] {
    note_refusal(queue, error);
  }
}

// At most half of the budget and of each queue lies in tails, so whoever finds no room can count
// on a completion.
inline SendSlot& Queues::occupy(SendQueue& queue, ibv_send_wr& request, bool signal) {
  SendSlot& slot = *free_;
  signal = signal || queue.tail + 1 >= queue.signal_interval || 2 * tails_ >= sizes_.send_slots;
  request.wr_id = slot.id;
  request.next = nullptr;
  if (signal) request.send_flags |= IBV_SEND_SIGNALED;

  free_ = std::exchange(slot.next, nullptr);
  slot.queue = &queue;
  (queue.posted++ == 0 ? queue.oldest : queue.newest->next) = &slot;
  queue.newest = &slot;
  connected_posted_ += queue.connected ? 1 : 0;
  const int change = signal ? -queue.tail : 1;
  queue.tail += change;
  tails_ += change;
  return slot;
}

}  // namespace mpix::net::verbs
