// The `thread` and `shm` transports: packets are written straight into the peer's mailbox.
//
// A peer starts on the mailbox's inbox. When it proves busy, the owner offers it a ring, and
// recalls a ring that has fallen idle if others want one. The peer marks each switch in the inbox,
// which keeps its packets in order, and neither side ever waits for the other. A ring that
// carries much data is recalled too, and offered again with a larger area for its payloads.
#pragma once

#include <array>
#include <atomic>
#include <unordered_map>
#include <vector>

#include "net/local/segment.hpp"
#include "net/transport.hpp"
#include "threads/bulk_copy.hpp"

namespace mpix::net::local {

class LocalPort;

class LocalLink final : public Link {
 public:
  LocalLink(LocalPort& port, Address own, const Card& peer);

  [[gnu::always_inline]] std::byte* reserve(std::size_t bytes) override {
    length_ = bytes;
    if (own_ring_) [[likely]] {
      if (bytes >= Block::least_payload && has_block()) {
        if (std::byte* block = reserve_block()) return block;
      }
      const Position end = ring_->after(end_, bytes);
      if (ring_->fits(end, consumed_)) [[likely]] {
        end_ = end;
        return ring_->payload(end, bytes);
      }
    }
    return reserve_slowly();
  }

  [[gnu::always_inline]] void commit(const Envelope& envelope) override {
    ring_->publish(end_, length_, own_, envelope, other_process_);
    wake_peer();
  }

  bool peer_gone() override;

  // Whether reserve() would succeed without a call.
  bool has_own_room(std::size_t bytes) const {
    return own_ring_ && ring_->fits(ring_->after(end_, bytes), consumed_);
  }

  // Whether its own ring can take that much, and still have room for other messages.
  bool has_room_to_spare(std::size_t bytes);

  // For a payload that has just been sent: readies the lines of the next, if that is as long.
  void prefetch_next_payload(std::size_t bytes) const {
    const Position end = ring_->after(end_, bytes);
    if (length_ >= Cell::in_block || !ring_->fits(end, consumed_)) return;
    const std::byte* payload = ring_->payload(end, bytes);
    for (std::size_t at = 0; at < bytes; at += threads::cache_line)
      threads::prefetch_for_writing(payload + at);
  }

  // A shorter way for a payload that fits a cell, which fill(pointer) writes.
  bool has_own_cell() const { return own_ring_ && end_.cell - consumed_.cell < Ring::cell_count; }
  template <class Fill>
  [[gnu::always_inline]] void send_in_own_cell(std::size_t bytes, const Envelope& envelope,
                                               bool burst, Fill fill) {
    Cell* cell = &ring_->cell(end_.cell);
    // Keeps the compiler from working out each member's address from the index anew.
    asm("" : "+r"(cell));
    const Position end{++end_.cell, 0};
    ring_->prefetch_after(end, burst);
    cell->address(bytes, own_, envelope);
    fill(cell->payload);
    cell->publish(end.cell, other_process_);
    wake_peer();
  }

  threads::Copier& copier() { return copier_; }
  void wake_peer() { doorbell_->ring(); }
  bool has_ring() const { return own_ring_; }
  std::size_t room_in_blocks() const {
    return blocks_ ? blocks_->available() * Block::max_payload : 0;
  }
  bool has_block() const { return room_in_blocks() != 0; }
  // For data that has come from the peer outside packets.
  void earn_blocks(std::size_t bytes) {
    if (blocks_) blocks_->earn(bytes);
  }
  std::size_t capacity() const { return ring_->capacity(); }

 private:
  friend class LocalPort;

  std::byte* reserve_block();
  std::byte* reserve_slowly();
  bool has_unread_block() const;
  void look_at_consumer();
  bool peer_closed() const { return mailbox_->closed.load(std::memory_order_acquire); }
  // Each does nothing if there is no room; the mailbox's owner asks again.
  void send_notice(std::uint8_t kind, int ring);
  void switch_ring(std::uint8_t kind, int ring);

  Ring* ring_ = nullptr;
  threads::Doorbell* doorbell_ = nullptr;
  Position end_;
  Position consumed_;
  std::size_t length_ = 0;  // for the cell of the reserved packet
  Address own_;
  bool own_ring_ = false;
  bool blocked_ = false;
  bool other_process_;  // the peer is in another process

  std::unique_ptr<HeldBlocks> blocks_;  // from when the peer is first lent a ring
  const Ring* last_block_ring_ = nullptr;
  std::uint32_t last_block_end_ = 0;  // the cell after its packet
  threads::Copier copier_;
  LocalPort& port_;
  Mailbox* mailbox_ = nullptr;
  std::shared_ptr<Segment> segment_;
  // The other direction: what the peer has sent to our inbox, and the ring that we lent it.
  std::uint32_t inbox_packets_ = 0;
  int lent_ring_ = -1;
};

class LocalPort final : public Port {
 public:
  LocalPort(Address address, std::shared_ptr<Segment> segment, std::uint32_t index);
  ~LocalPort() override;

  threads::Doorbell& doorbell() const { return doorbell_; }
  std::span<const std::byte> memory() const { return std::as_bytes(std::span(&mailbox_, 1)); }

  void describe(Card& card) const override {
    card.set_port_address<TransportId::thread>(MailboxAddress{segment_->mapping().name(), index_});
  }
  LocalLink& link(const Contact& peer) override;
  std::unordered_set<Address> linked() const override { return addresses_in(links_); }
  bool forget(Address peer) override;
  bool poll(Receiver& receiver) override;
  void rest() override;
  bool needs_poll() const override;
  // Whether a declined packet of that peer's holds up those of all who share the inbox.
  bool inbox_is_blocked_by(Address peer) const { return inbox_blocker_ == peer; }

  // poll(), which first offers small packets to `bool quick.deliver_quickly(envelope, payload)`.
  // That must decline the kinds that it does not know.
  template <class Quick>
  [[gnu::always_inline]] bool poll(Receiver& receiver, Quick& quick) {
    bool worked = false;
    for (std::uint32_t left = polled_rings_.load(std::memory_order_relaxed); left != 0;
         left &= left - 1) {
      Ring& ring = mailbox_.rings[std::countr_zero(left)];
      if (ring.has_packet()) {
        // Only read() tells the sanitizer where a packet comes from.
        const bool traced =
            threads::sanitized && loans_[std::countr_zero(left)].borrower->other_process_;
        const Position before = ring.consumed();
        if (traced || !read_small(ring, quick)) {
          read_lent(std::countr_zero(left), receiver, ring.consumed() != before);
          if (ring.consumed() == before) [[unlikely]]
            continue;
        }
        if (ring.take_starved()) [[unlikely]]
          wake_peers();
        worked = true;
      } else {
        ring.prefetch_short_payload();
      }
    }
    if (mailbox_.inbox.has_packet()) [[unlikely]]
      worked |= read_inbox(receiver);
    return worked;
  }

 private:
  friend class LocalLink;

  // Kinds of packet that the two ports exchange; `first` is a ring's index.
  enum Notice : std::uint8_t { offer = 128, recall, enter, leave };
  static constexpr std::uint32_t batch = 64;

  struct Loan {
    LocalLink* borrower = nullptr;
    Position at_last_review;
    std::uint32_t bytes_at_last_look = 0;  // for an area
  };

  // A function of its own, without calls, so that its loop stays in registers.
  template <class Quick>
  [[gnu::noinline]] static bool read_small(Ring& ring, Quick& quick) {
    return ring.consume_small(batch,
                              [&](const Envelope& envelope, std::span<const std::byte> payload) {
                                return quick.deliver_quickly(envelope, payload);
                              });
  }
  template <class Stop>
  void read(int ring, Receiver& receiver, std::uint32_t limit, Stop stop);
  void read_lent(int ring, Receiver& receiver, bool begun);
  void look_for_area(int ring);
  int area_of(const LocalLink& link) const;
  void note_origin(Address from) const {
    if (process_of(from) != process_of(address_)) threads::acquire_from_other_process();
  }
  bool read_inbox(Receiver& receiver);
  void answer(Address from, std::uint8_t notice, int ring);
  void count_inbox_packet(Address from);
  void review_loans(Receiver& receiver);
  bool is_idle(int ring);
  void ask_back(int ring);
  bool end_loan(int ring, Receiver& receiver);
  void take_back(int ring);
  void wake_peers();
  LocalLink* find_link(Address peer);

  Mailbox& mailbox_;
  threads::Doorbell& doorbell_;
  std::atomic<std::uint32_t> polled_rings_{0};  // a bit for each; atomic for needs_poll()
  std::uint32_t since_review_ = 0;
  Address address_;
  std::shared_ptr<Segment> segment_;
  std::uint32_t index_;
  BlockPool block_pool_;
  std::array<Loan, Mailbox::ring_count> loans_;
  std::array<const LocalLink*, Mailbox::area_count> area_holders_{};
  std::unordered_map<Address, LocalLink> links_;
  Address inbox_blocker_{};
  std::vector<LocalLink*> blocked_;
  std::unique_ptr<Ring> sink_;  // takes the packets for closed peers
};

// With Reach::process it serves the threads of this process alone, in private memory.
class LocalTransport final : public Transport {
 public:
  explicit LocalTransport(threads::Reach reach) : reach_(reach) {}

  std::unique_ptr<LocalPort> open_local(Address address);
  std::unique_ptr<Port> open(const PortRequest& request) override {
    return open_local(request.address);
  }
  void check_reach(const Card& own, const Card& peer) override;
  bool serve() override { return false; }

 private:
  threads::Reach reach_;
  std::mutex mutex_;
  std::weak_ptr<Segment> newest_;
  std::uint32_t used_ = 0;
};

}  // namespace mpix::net::local
