// The reliability protocol between an endpoint and one peer: order, acknowledgement,
// retransmission, segmentation and flow control. It knows no device and no clock.
//
// Packets are numbered in one sequence, whichever route carries them, and are kept until the
// peer acknowledges them. Every header acknowledges; a status also lists what arrived out of
// order, and the latest datagram seen. What was sent before that datagram and is not listed is
// lost, and goes again. The timer only asks for a status, so a slow peer is never sent data twice.
//
// A packet that the endpoint declines is acknowledged and kept. While any is kept, every header
// says so, and the peer commits no more: so a window of them is kept at most.
//
// An endpoint's receive buffers serve all of its peers. Each may fill a small share of them, and
// one that wants more borrows from the endpoint's Lender for as long as it keeps asking.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "net/clock.hpp"
#include "net/verbs/packet_pool.hpp"

namespace mpix::net::verbs {

enum class Route : std::uint8_t { datagram, connection };

// What a route can carry.
struct Capacity {
  // For sends of up to `bytes` to a peer that posts `receives` buffers for that many senders.
  static Capacity of(std::size_t bytes, std::size_t receives, std::size_t senders = 1);

  std::uint32_t fragment_bytes = 0;
  std::uint32_t window = 0;  // unacknowledged fragments, at most
  std::uint32_t share = 0;   // and without a loan
};

// The receive buffers that an endpoint divides among the peers that are sending much.
struct Lender {
  std::uint32_t buffers = 0;
  std::uint32_t lent = 0;
  std::uint32_t borrowers = 0;
};

class Channel {
 public:
  // Both ends are the link's.
  class Ends {
   public:
    // Fills in the header's key and sender. False: no room now.
    virtual bool transmit(Route route, const Header& header,
                          std::span<const std::byte> payload) = 0;
    // May send, change the route or abandon. Or it may call keep(), and let that throw.
    virtual void accept(const Envelope& envelope, std::span<const std::byte> payload) = 0;

   protected:
    ~Ends() = default;
  };

  // Counters start just below their wrap-around, so that every job crosses it.
  static constexpr std::uint32_t first_number = 0xffffff80;
  static constexpr std::uint32_t max_window = 64;

  Channel(Ends& ends, PacketPool& pool, Lender& lender, Capacity datagrams);
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // Sending always succeeds; the caller holds back while there is no room.
  bool has_room() const { return !backlog_ && !peer_declines_; }
  // Starts the timer for a caller that found none, since the word that there is room can be lost.
  void await_room() {
    if (peer_declines_ && !std::exchange(awaits_room_, true)) progressed_ |= oldest_ == nullptr;
  }
  std::byte* reserve(std::size_t bytes) { return (reserved_ = pool_.take(bytes))->payload(); }
  // These two take the ends again, under their own type, so that the common case is inlined.
  template <class Own>
  void commit(const Envelope& envelope, Own& ends);
  // Takes a decoded fragment. False if it contradicts what is known, and was dropped.
  // After std::bad_alloc the peer sends it again.
  template <class Own>
  bool receive(const Fragment& fragment, Own& ends);

  // Keeps the packet that is being accepted, behind those that are kept already.
  void keep(const Envelope& envelope, std::span<const std::byte> payload);
  PacketBuffer* oldest_kept() const { return kept_; }
  void release_oldest_kept();

  // Sends what is due and the window allows. False if transmit() refused: call again later.
  bool flush();
  bool wants_flush() const { return backlog_ || status_due_ || probe_due_; }

  // Call every few milliseconds, then flush, until the channel is quiet.
  void tick(Time now);
  bool quiet() const {
    return !waits() && !owes_status_ && !wants_flush() && !borrowed_.open && !lent_.open;
  }

  void hasten_status() { status_due_ |= owes_status_; }
  void probe() { probe_due_ = true; }
  bool send_status(Route route);

  void use_connection(Capacity capacity);
  // What the connection may have swallowed goes again.
  void use_datagrams();
  // Either side has moved to another rail, so all that is unacknowledged goes again.
  void reroute(Capacity datagrams);

  // Forgets what is unacknowledged, and drops what is committed from now on.
  void abandon();
  // How many of the endpoint's packets have been dropped in that way.
  std::uint64_t dropped() const { return dropped_; }

  bool all_acknowledged() const { return oldest_ == nullptr; }
  bool was_used() const { return next_sequence_ != first_number || expected_ != first_number; }
  // Counts the packets in both directions, and wraps around.
  std::uint32_t traffic() const { return next_sequence_ + expected_ - 2 * first_number; }
  bool has_heard() const { return heard_; }
  // For how long the peer has owed an answer. Time that this process stood still is left out.
  Time waited() const { return !waits() || progressed_ ? Time{} : waited_; }
  std::uint64_t retransmissions() const { return retransmissions_; }

 private:
  static constexpr Time first_interval{4};
  static constexpr Time longest_interval{256};

  // The borrower gives a loan up well before the lender takes it back.
  static constexpr Time borrowing_time{50};
  static constexpr Time lending_time{100};

  struct Loan {
    void renew() { open = renewed = true; }
    bool has_expired(Time now, Time life) {
      if (std::exchange(renewed, false)) since = now;
      return open && now - since >= life;
    }

    bool open = false;
    bool renewed = false;  // since the last tick
    std::uint32_t fragments = 0;
    Time since{};
  };

  bool waits() const { return oldest_ != nullptr || awaits_room_; }
  std::uint32_t window() const {
    return route_ == Route::datagram ? std::min(congestion_, allowed_) : allowed_;
  }
  void set_borrowed(std::uint32_t fragments);
  void lend();
  void recall_loan();
  // How far `later` is ahead of `earlier`, across the wrap-around.
  static std::int32_t distance(std::uint32_t earlier, std::uint32_t later) {
    return static_cast<std::int32_t>(later - earlier);
  }
  Header header_of(const PacketBuffer& packet) const {
    return {.acknowledged = expected_,
            .sequence = packet.sequence,
            .length = packet.length,
            .flags = standing_flags_,
            .kind = packet.envelope.kind,
            .first = packet.envelope.first,
            .second = packet.envelope.second};
  }
  bool fits(Granules missing, std::uint32_t ahead) const;
  bool send(PacketBuffer& packet, std::uint32_t ahead);
  bool receive_any(const Fragment& fragment);
  bool take_acknowledgement(std::uint32_t acknowledged);
  void take_flow_control(const Header& header);
  void take_status(const Status& status);
  PacketBuffer* take_for_arrival(std::uint32_t sequence, std::size_t bytes);
  void drop_first(PacketBuffer*& list);
  void resend(PacketBuffer& packet, Granules granules);
  bool hold(const Fragment& fragment);

  Ends& ends_;
  PacketPool& pool_;
  Lender& lender_;
  Route route_ = Route::datagram;
  std::uint32_t allowed_;  // the route's share, with what is borrowed
  Capacity route_capacity_;
  Capacity datagrams_;
  std::uint32_t congestion_;  // the datagrams' window: halved by loss, regrown by acknowledgements

  PacketBuffer* reserved_ = nullptr;
  PacketBuffer* oldest_ = nullptr;  // the unacknowledged packets, in order
  PacketBuffer* newest_ = nullptr;
  std::uint32_t next_sequence_ = first_number;
  std::uint32_t stamp_ = first_number;
  std::uint32_t in_flight_ = 0;      // the costs of those packets
  std::uint32_t since_request_ = 0;  // fragments sent since one asked for a status
  std::uint32_t arrived_bytes_ = 0;  // from the start of the oldest packet, as of the last status
  bool backlog_ = false;
  bool peer_declines_ = false;
  bool awaits_room_ = false;
  bool peer_lacked_memory_ = false;  // so all goes again when the timer next expires
  bool probe_due_ = false;
  bool progressed_ = false;  // since the last tick
  bool abandoned_ = false;

  PacketBuffer* held_ = nullptr;  // partial or early packets, in order
  std::uint32_t expected_ = first_number;
  std::uint32_t latest_stamp_ = first_number;
  bool owes_status_ = false;  // can wait for a header to ride on, until the next tick
  bool status_due_ = false;
  bool heard_ = false;
  std::uint8_t standing_flags_ = 0;        // of every header
  std::optional<std::uint32_t> unstored_;  // the latest packet that there was no memory for
  PacketBuffer* kept_ = nullptr;           // declined packets, in order
  PacketBuffer* newest_kept_ = nullptr;

  Loan borrowed_;
  Loan lent_;
  Time timer_start_{};
  Time interval_{};
  Time waited_{};
  std::uint64_t retransmissions_ = 0;
  std::uint64_t dropped_ = 0;
};

template <class Own>
void Channel::commit(const Envelope& envelope, Own& ends) {
  PacketBuffer& packet = *reserved_;
  packet.envelope = envelope;
  if (abandoned_) [[unlikely]] {
    return drop_first(reserved_);
  }
  packet.sequence = next_sequence_++;
  progressed_ |= oldest_ == nullptr;
  (oldest_ == nullptr ? oldest_ : newest_->next) = &packet;
  newest_ = &packet;
  // One fragment, over a connection whose window is too open to ask for a status.
  if (route_ == Route::connection && !backlog_ && packet.length <= route_capacity_.fragment_bytes &&
      2 * (in_flight_ + 1) < allowed_ &&
      ends.transmit(Route::connection, header_of(packet), {packet.payload(), packet.length})) {
    packet.missing = 0;
    packet.cost = 1;
    packet.by_connection = true;
    ++in_flight_;
    ++since_request_;
    owes_status_ = false;
    return;
  }
  backlog_ = backlog_ || !fits(packet.missing, in_flight_) || !send(packet, in_flight_) ||
             packet.missing != 0;
}

inline bool Channel::take_acknowledgement(std::uint32_t acknowledged) {
  if (distance(next_sequence_, acknowledged) > 0) return false;
  if (oldest_ == nullptr || distance(oldest_->sequence, acknowledged) <= 0) return true;
  do {
    in_flight_ -= oldest_->cost;
    pool_.give_first(oldest_);
  } while (oldest_ != nullptr && oldest_->sequence != acknowledged);
  arrived_bytes_ = 0;
  progressed_ = true;
  if (congestion_ < datagrams_.window) ++congestion_;
  return true;
}

template <class Own>
bool Channel::receive(const Fragment& fragment, Own& ends) {
  const Header& header = fragment.header;
  if (header.flags != 0 || header.sequence != expected_ ||
      fragment.payload.size() != header.length || held_ != nullptr) {
    return receive_any(fragment);
  }
  if (!take_acknowledgement(header.acknowledged)) return false;
  owes_status_ = true;
  ++expected_;
  ends.accept({header.first, header.second, header.kind}, fragment.payload);
  return true;
}

}  // namespace mpix::net::verbs
