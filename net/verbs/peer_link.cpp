// A link's packets, and the way that they take.
#include "net/verbs/peer_link.hpp"

#include <algorithm>
#include <cstring>

#include "net/verbs/endpoint_port.hpp"

namespace mpix::net::verbs {
namespace {

// With its header, such a packet just fits two frames of the largest MTU, over RC and over UD.
constexpr std::size_t burst_packet_bytes = max_packet_bytes - 2 * granule_bytes;
// The adapter sends these while the next are being copied.
constexpr std::size_t packets_per_doorbell = 4;

}  // namespace

PeerLink::PeerLink(EndpointPort& port, Contact peer)
    : Link(max_packet_bytes),
      port_(port),
      queues_(port.active_),
      peer_(std::move(peer)),
      peer_key_(address_of(*peer_).key),
      destination_{nullptr, 0, address_of(*peer_).queue_key, address_of(*peer_).srq_number},
      channel_(*this, port.pool_, port.lender_, datagram_capacity()),
      packets_until_rc_(packets_before_rc(port.mode_, port.expected_peers_)) {}

Capacity PeerLink::datagram_capacity() const {
  const RailAddress peer = peer_rail();
  return Capacity::of(std::min<int>(queues_->sizes().datagram_bytes, peer.datagram_bytes),
                      peer.datagram_receives, port_.expected_peers_);
}

// Puts the link on the port's lists.
void PeerLink::schedule() {
  if (!in_timed_list_) [[unlikely]] {
    port_.add_timed(*this);
  }
  if (channel_.wants_flush() && !in_due_list_) port_.add_due(*this);
}

void PeerLink::note_fault(const char* what, const char* why) {
  fault_ = what;
  fault_cause_ = why;
}

std::byte* PeerLink::reserve(std::size_t bytes) {
  if (channel_.has_room()) [[likely]] {
    return channel_.reserve(bytes);
  }
  return refuse();
}

[[gnu::noinline]] std::byte* PeerLink::refuse() {
  channel_.await_room();
  schedule();
  return nullptr;
}

[[gnu::flatten]] void PeerLink::commit(const Envelope& envelope) {
  channel_.commit(envelope, *this);
  if (!chains_) queues_->ring();
  if (rc_ == Rc::unused && --packets_until_rc_ == 0) [[unlikely]] {
    consider_connection();
  }
  schedule();
}

std::size_t PeerLink::send_burst(const Envelope& envelope, std::span<const std::byte> data) {
  const std::size_t most = std::min(data.size(), packets_per_doorbell * burst_packet_bytes);
  std::size_t sent = 0;
  try {
    while (sent < most) {
      const std::size_t bytes = std::min(most - sent, burst_packet_bytes);
      std::byte* const payload = reserve(bytes);
      if (payload == nullptr) break;
      std::memcpy(payload, &data[sent], bytes);
      chains_ = true;
      commit(envelope);
      sent += bytes;
    }
  } catch (const std::bad_alloc&) {
    if (sent == 0) throw;
  }
  chains_ = false;
  queues_->ring();
  return sent;
}

// False while an errand is at it. If that has failed, the handle stays null.
[[gnu::noinline]] bool PeerLink::find_path() {
  const RailAddress peer = peer_rail();
  const auto [handle, error] =
      paths_[peer_moves_ % 2].find(queues_->errands(), queues_->adapter(), peer.location);
  destination_.handle = handle;
  destination_.queue_pair = peer.queue_pair;
  if (error != 0) note_fault("ibv_create_ah", std::strerror(error));
  return handle != nullptr || error != 0;
}

bool PeerLink::transmit(Route route, const Header& header, std::span<const std::byte> payload) {
  if (route == Route::datagram) {
    if (destination_.handle == nullptr && !find_path()) return false;
    // To the channel, a datagram that cannot go is one more that was lost.
    if (destination_.handle == nullptr || !queues_->sends_datagrams()) return true;
  }
  SendQueue& queue = route == Route::connection ? *connected_queue_ : queues_->datagrams();
  std::byte* buffer = queues_->next_buffer(queue);
  if (buffer == nullptr) return false;
  const bool chained = chains_ || header.offset + payload.size() < header.length;
  // The post copies an inline send, so the stack, which is in the cache, serves for it.
  const std::size_t bytes = sizeof(Header) + payload.size();
  alignas(Header) std::byte few[most_inline_bytes];
  if (bytes <= queue.inline_bytes && !chained) buffer = few;
  auto* const sent = new (buffer) Header(header);
  sent->key = peer_key_;
  sent->from = port_.address_;
  sent->moves = port_.moves_;
  std::memcpy(buffer + sizeof(Header), payload.data(), payload.size());
  // The port outlives a closing link's last words only if it can see them complete.
  const bool signal = std::exchange(signal_next_, false) || life_ != Life::open;
  queues_->send(queue, {buffer, bytes}, destination_, signal, chained);
  return true;
}

[[gnu::flatten]] bool PeerLink::receive(const Fragment& fragment) {
  if (life_ == Life::lost) return true;
  if (fragment.header.moves != peer_moves_) [[unlikely]] {
    follow_peer(fragment.header.moves);
  }
  const bool sound = channel_.receive(fragment, *this);
  schedule();
  return sound;
}

void PeerLink::accept(const Envelope& envelope, std::span<const std::byte> payload) {
  if (envelope.kind < first_control_kind) [[likely]] {
    if (is_declining() || !port_.receiver_->deliver(peer_->address, envelope, payload))
        [[unlikely]] {
      keep(envelope, payload);
    }
    return;
  }
  take_control(envelope, payload);
}

[[gnu::noinline]] void PeerLink::keep(const Envelope& envelope,
                                      std::span<const std::byte> payload) {
  const bool first = !is_declining();
  channel_.keep(envelope, payload);
  if (first) port_.add_declining(*this);
}

bool PeerLink::deliver_declined(Receiver& receiver) {
  bool worked = false;
  while (PacketBuffer* const packet = channel_.oldest_kept()) {
    if (!receiver.deliver(address(), packet->envelope, {packet->payload(), packet->length})) break;
    channel_.release_oldest_kept();
    worked = true;
  }
  if (worked) schedule();
  return worked;
}

void PeerLink::discard_declined() {
  while (is_declining()) channel_.release_oldest_kept();
  schedule();
}

bool PeerLink::advance() {
  bool done = false;
  try {
    done = advance_connection();
  } catch (const std::bad_alloc&) {
    // The step that failed has changed nothing.
  }
  if (channel_.wants_flush()) {
    chains_ = true;
    done &= channel_.flush();
    chains_ = false;
    queues_->ring();
  }
  if (search_due_) done &= search();
  return done && !(is_connecting() && connection_->failed());
}

void PeerLink::send_control(Control control, std::uint64_t first, std::uint64_t second,
                            std::span<const std::byte> payload) {
  std::ranges::copy(payload, channel_.reserve(payload.size()));
  commit_control({first, second, static_cast<std::uint8_t>(control)});
}

void PeerLink::commit_control(const Envelope& envelope) {
  channel_.commit<Channel::Ends>(envelope, *this);
  schedule();
}

// It only takes note, so that it needs no memory. advance() acts.
[[gnu::noinline]] void PeerLink::take_control(const Envelope& envelope,
                                              std::span<const std::byte> payload) {
  switch (static_cast<Control>(envelope.kind)) {
    case Control::offer: take_offer(envelope, payload); break;
    case Control::joined:
      attempt_.peer_joined = is_connecting();
      attempt_.peer_target = static_cast<std::uint32_t>(envelope.first);
      break;
    case Control::hang_up: take_hang_up(envelope.first); break;
    case Control::goodbye:
      close(Life::closed);
      channel_.hasten_status();
      break;
    case Control::ask:
      if (is_connecting() && !connected_->exposures.take_ask(envelope.first, envelope.second))
        hang_up(Ending::refusal);
      break;
    case Control::grant:
      if (is_connecting())
        connected_->operations.take_grant(envelope.first, envelope.second, payload);
      break;
    case Control::release:
      if (is_connecting()) connected_->exposures.take_release(envelope.first, envelope.second);
      break;
    default: ++port_.dropped_packets_;
  }
  port_.add_due(*this);
}

[[gnu::noinline]] void PeerLink::follow_peer(std::uint8_t moves) {
  // A packet from before its last few moves has been slow.
  constexpr std::uint8_t most_behind = 8;
  if (static_cast<std::uint8_t>(peer_moves_ - moves) <= most_behind ||
      !address_of(*peer_).rails[1].exists()) {
    return;
  }
  if (std::exchange(peer_moves_, moves) % 2 != moves % 2) reroute();
}

// The peer may have lost its rail at the same time, so both of its rails are told.
void PeerLink::follow_own_move() {
  reroute();
  if (life_ >= Life::closed || !channel_.was_used()) return;
  channel_.probe();
  search_due_ = address_of(*peer_).rails[1].exists();
  schedule();
}

void PeerLink::reroute() {
  hang_up(Ending::move);
  queues_ = port_.active_;
  destination_.handle = nullptr;
  channel_.reroute(datagram_capacity());
  pause_ = next_attempt_ = {};
}

bool PeerLink::search() {
  const int other = 1 - peer_moves_ % 2;
  search_due_ =
      !port_.send_probe(Probe::search, *queues_, paths_[other], address_of(*peer_), other);
  return !search_due_;
}

void PeerLink::answer_search(const Header& header) {
  if (life_ == Life::lost) return;
  follow_peer(header.moves);
  channel_.probe();
  schedule();
}

}  // namespace mpix::net::verbs
