// The reliability protocol's sender, then its receiver.
#include "net/verbs/channel.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace mpix::net::verbs {

// Half of the buffers are shared out, as if among 64 senders at most. A quarter is for loans, and
// the rest for statuses.
Capacity Capacity::of(std::size_t bytes, std::size_t receives, std::size_t senders) {
  const std::size_t granules = (bytes - sizeof(Header)) / granule_bytes;
  const auto window_among = [&](std::size_t count) {
    return static_cast<std::uint32_t>(
        std::clamp<std::size_t>(receives / 2 / count, 1, Channel::max_window));
  };
  return {static_cast<std::uint32_t>(std::min(granules * granule_bytes, max_packet_bytes)),
          window_among(1), window_among(std::clamp<std::size_t>(senders, 1, 64))};
}

Channel::Channel(Ends& ends, PacketPool& pool, Lender& lender, Capacity datagrams)
    : ends_(ends),
      pool_(pool),
      lender_(lender),
      allowed_(datagrams.share),
      route_capacity_(datagrams),
      datagrams_(datagrams),
      congestion_(datagrams.window) {}

Channel::~Channel() {
  recall_loan();
  for (PacketBuffer** list : {&oldest_, &held_, &kept_}) pool_.give_all(*list);
}

void Channel::set_borrowed(std::uint32_t fragments) {
  borrowed_.fragments = fragments;
  allowed_ = std::min(route_capacity_.window, route_capacity_.share + fragments);
}

// An early borrower gives back what exceeds its part when it next asks.
void Channel::lend() {
  if (!lent_.open) ++lender_.borrowers;
  lent_.renew();
  lender_.lent -= lent_.fragments;
  lent_.fragments =
      std::min({lender_.buffers / lender_.borrowers, lender_.buffers - lender_.lent, max_window});
  lender_.lent += lent_.fragments;
}

void Channel::recall_loan() {
  if (lent_.open) --lender_.borrowers;
  lender_.lent -= lent_.fragments;
  lent_ = {};
}

// Whether the window holds the first of a packet's missing fragments. `ahead` is the cost of the
// packets before it. The window may end inside a packet, since it can be shorter than one.
bool Channel::fits(Granules missing, std::uint32_t ahead) const {
  const std::uint32_t fragment_bytes = route_capacity_.fragment_bytes;
  const std::uint32_t offset = std::countr_zero(missing) * granule_bytes;
  // A packet keeps its cost across a change of route, and never counts for less than one.
  const std::uint32_t arrived =
      ahead == 0 ? arrived_bytes_ : std::min(arrived_bytes_, (oldest_->cost - 1) * fragment_bytes);
  return ahead * fragment_bytes + offset < window() * fragment_bytes + arrived;
}

// Sends the packet's missing parts, as far as they fit. False if transmit() refused.
bool Channel::send(PacketBuffer& packet, std::uint32_t ahead) {
  const std::size_t fragment_bytes = route_capacity_.fragment_bytes;
  const bool resumed = packet.cost != 0;
  if (!resumed) {
    packet.cost = packet.length <= fragment_bytes ? 1 : (packet.length - 1) / fragment_bytes + 1;
    in_flight_ += packet.cost;
    since_request_ += packet.cost;
  }
  // Asks early enough that the answer can arrive before the window closes.
  const std::uint32_t filled = ahead + packet.cost;
  const bool request =
      resumed || filled >= window() || (2 * filled >= window() && 4 * since_request_ >= window());
  const bool borrows = route_capacity_.share < route_capacity_.window;

  Header header = header_of(packet);
  for (bool last = false; !last;) {
    const int first = std::countr_zero(packet.missing);
    header.offset = first * granule_bytes;
    const std::size_t bytes = std::min<std::size_t>(fragment_bytes, packet.length - header.offset);
    const Granules rest = packet.missing & ~(granules_of(bytes) << first);
    last = rest == 0 || !fits(rest, ahead);
    header.stamp = stamp_ + 1;
    header.flags = standing_flags_ | (route_ == Route::datagram ? Header::is_stamped : 0);
    if (last && request) header.flags |= Header::wants_status | (borrows ? Header::wants_loan : 0);
    if (!ends_.transmit(route_, header, {packet.payload() + header.offset, bytes})) return false;
    packet.missing = rest;
    if (route_ == Route::datagram) {
      packet.stamp = ++stamp_;
      packet.by_datagram = true;
    } else {
      packet.by_connection = true;
    }
  }
  if (request) since_request_ = 0;
  if (request && borrows) borrowed_.renew();
  owes_status_ = false;
  return true;
}

bool Channel::flush() {
  if ((status_due_ || probe_due_) && !send_status(Route::datagram)) return false;
  if (!backlog_) return true;
  std::uint32_t ahead = 0;
  for (PacketBuffer* packet = oldest_; packet != nullptr; packet = packet->next) {
    if (packet->missing != 0) {
      if (fits(packet->missing, ahead) && !send(*packet, ahead)) return false;
      if (packet->missing != 0) return true;
    }
    ahead += packet->cost;
  }
  backlog_ = false;
  return true;
}

bool Channel::send_status(Route route) {
  Status status;
  status.latest_stamp = latest_stamp_;
  status.loan = lent_.fragments;
  if (unstored_ && distance(expected_, *unstored_) < 0) unstored_.reset();
  status.lacked_memory = unstored_ ? 1 : 0;
  for (const PacketBuffer* packet = held_; packet != nullptr; packet = packet->next) {
    const std::int32_t place = distance(expected_, packet->sequence);
    if (packet->missing == 0) status.whole_packets |= std::uint64_t{1} << place;
    if (place == 0) status.first_packet = granules_of(packet->length) & ~packet->missing;
  }
  const bool probing = probe_due_ && route == Route::datagram;
  Header header;
  header.acknowledged = expected_;
  header.stamp = stamp_ + 1;
  header.flags = standing_flags_ | Header::is_status |
                 (probing ? Header::wants_status | Header::is_stamped : 0);
  if (!ends_.transmit(route, header, bytes_of(status))) return false;
  if (probing) {
    ++stamp_;
    probe_due_ = false;
  }
  owes_status_ = status_due_ = false;
  return true;
}

void Channel::tick(Time now) {
  hasten_status();
  if (lent_.has_expired(now, lending_time)) recall_loan();
  if (borrowed_.has_expired(now, borrowing_time)) {
    borrowed_.open = false;
    set_borrowed(0);
  }
  if (!waits()) return;
  if (std::exchange(progressed_, false)) {
    timer_start_ = now;
    interval_ = first_interval;
    waited_ = {};
  } else if (now - timer_start_ >= interval_) {
    waited_ += std::min(now - timer_start_, 2 * longest_interval);
    timer_start_ = now;
    interval_ = std::min(2 * interval_, longest_interval);
    probe_due_ = true;
    if (!std::exchange(peer_lacked_memory_, false)) return;
    for (PacketBuffer* packet = oldest_; packet != nullptr; packet = packet->next) {
      if (packet->by_datagram || packet->by_connection)
        resend(*packet, granules_of(packet->length));
    }
  }
}

void Channel::use_connection(Capacity capacity) {
  route_ = Route::connection;
  route_capacity_ = capacity;
  set_borrowed(borrowed_.fragments);
}

void Channel::use_datagrams() {
  route_ = Route::datagram;
  route_capacity_ = datagrams_;
  set_borrowed(borrowed_.fragments);
  for (PacketBuffer* packet = oldest_; packet != nullptr; packet = packet->next) {
    if (std::exchange(packet->by_connection, false)) resend(*packet, granules_of(packet->length));
  }
}

void Channel::reroute(Capacity datagrams) {
  datagrams_ = datagrams;
  congestion_ = datagrams.window;
  interval_ = first_interval;
  for (PacketBuffer* packet = oldest_; packet != nullptr; packet = packet->next) {
    packet->by_connection = false;
    if (packet->cost != 0) resend(*packet, granules_of(packet->length));
  }
  use_datagrams();
}

void Channel::abandon() {
  while (oldest_ != nullptr) drop_first(oldest_);
  in_flight_ = 0;
  backlog_ = probe_due_ = peer_declines_ = awaits_room_ = false;
  abandoned_ = true;
}

void Channel::drop_first(PacketBuffer*& list) {
  if (list->envelope.kind < first_control_kind) ++dropped_;
  pool_.give_first(list);
}

void Channel::resend(PacketBuffer& packet, Granules granules) {
  packet.missing = granules;
  packet.by_datagram = false;
  backlog_ = true;
  ++retransmissions_;
}

// For a header with the latest acknowledgement. A peer starts to decline only when it acknowledges
// a packet, so an older header cannot make room by mistake.
void Channel::take_flow_control(const Header& header) {
  peer_declines_ = (header.flags & Header::is_declining) != 0 && !abandoned_;
  awaits_room_ &= peer_declines_;
  // A peer that owes nothing but room is alive for as long as it answers.
  if (oldest_ == nullptr) waited_ = {};
}

// The status describes the packets from oldest_ on.
void Channel::take_status(const Status& status) {
  if (status.lacked_memory != 0) {
    // Sending again at once would keep both sides busy for as long as the shortage lasts.
    peer_lacked_memory_ = true;
    waited_ = {};
    return;
  }
  arrived_bytes_ = std::countr_one(status.first_packet) * granule_bytes;
  const std::uint64_t before = retransmissions_;
  std::uint64_t bit = 1;
  for (PacketBuffer* packet = oldest_; packet != nullptr && bit != 0;
       packet = packet->next, bit <<= 1) {
    if (!packet->by_datagram || (packet->missing != 0 && bit != 1) ||
        (status.whole_packets & bit) != 0 || distance(packet->stamp, status.latest_stamp) < 0) {
      continue;
    }
    // Leaving out what has arrived gets a packet through a queue that is shorter than it.
    const Granules lost = granules_of(packet->length) & ~(bit == 1 ? status.first_packet : 0);
    if ((lost & ~packet->missing) != 0) resend(*packet, lost);
  }
  if (retransmissions_ == before) return;
  congestion_ = std::max<std::uint32_t>(congestion_ / 2, std::min(datagrams_.window, 4U));
  interval_ = first_interval;
}

bool Channel::receive_any(const Fragment& fragment) {
  const Header& header = fragment.header;
  const bool is_status = (header.flags & Header::is_status) != 0;
  const std::int32_t place = distance(expected_, header.sequence);
  if (!is_status && place >= static_cast<std::int32_t>(max_window)) return false;
  if (!take_acknowledgement(header.acknowledged)) return false;
  heard_ = true;
  const bool is_latest =
      header.acknowledged == (oldest_ != nullptr ? oldest_->sequence : next_sequence_);
  if (is_latest) take_flow_control(header);

  if (header.flags != 0) {
    status_due_ |= (header.flags & Header::wants_status) != 0;
    if ((header.flags & Header::wants_loan) != 0) lend();
    if ((header.flags & Header::is_stamped) != 0) {
      const std::int32_t step = distance(latest_stamp_, header.stamp);
      if (step > 0) latest_stamp_ = header.stamp;
      status_due_ |= step > 1;  // a gap
    }
    if (is_status) {
      Status status;
      std::memcpy(&status, fragment.payload.data(), sizeof status);
      if (is_latest && borrowed_.open) set_borrowed(status.loan);
      if (is_latest && oldest_ != nullptr) take_status(status);
      return true;
    }
  }

  owes_status_ = true;
  if (place < 0) return true;
  if (place == 0 && fragment.payload.size() == header.length &&
      (held_ == nullptr || held_->sequence != expected_)) {
    ++expected_;
    ends_.accept({header.first, header.second, header.kind}, fragment.payload);
  } else if (!hold(fragment)) {
    return false;
  }
  while (held_ != nullptr && held_->sequence == expected_ && held_->missing == 0) {
    ++expected_;
    ends_.accept(held_->envelope, {held_->payload(), held_->length});
    pool_.give_first(held_);
  }
  return true;
}

// Without memory, the packet counts as not yet arrived.
PacketBuffer* Channel::take_for_arrival(std::uint32_t sequence, std::size_t bytes) {
  try {
    return pool_.take(bytes);
  } catch (const std::bad_alloc&) {
    if (distance(expected_, sequence) < 0) expected_ = sequence;
    if (!unstored_ || distance(*unstored_, sequence) > 0) unstored_ = sequence;
    throw;
  }
}

void Channel::keep(const Envelope& envelope, std::span<const std::byte> payload) {
  PacketBuffer* const packet = take_for_arrival(expected_ - 1, payload.size());
  packet->envelope = envelope;
  std::ranges::copy(payload, packet->payload());
  (kept_ == nullptr ? kept_ : newest_kept_->next) = packet;
  newest_kept_ = packet;
  standing_flags_ = Header::is_declining;
}

void Channel::release_oldest_kept() {
  pool_.give_first(kept_);
  if (kept_ != nullptr) return;
  standing_flags_ = 0;
  status_due_ |= !abandoned_;
}

bool Channel::hold(const Fragment& fragment) {
  const Header& header = fragment.header;
  PacketBuffer** place = &held_;
  while (*place != nullptr && distance((*place)->sequence, header.sequence) > 0) {
    place = &(*place)->next;
  }
  if (*place == nullptr || (*place)->sequence != header.sequence) {
    PacketBuffer* const added = take_for_arrival(header.sequence, header.length);
    added->sequence = header.sequence;
    added->envelope = {header.first, header.second, header.kind};
    added->next = std::exchange(*place, added);
  }
  PacketBuffer& packet = **place;
  if (packet.length != header.length) return false;
  std::copy(fragment.payload.begin(), fragment.payload.end(), packet.payload() + header.offset);
  packet.missing &= ~(granules_of(fragment.payload.size()) << header.offset / granule_bytes);
  return true;
}

}  // namespace mpix::net::verbs
