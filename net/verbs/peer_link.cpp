// A link's data path, and its connection's state machine.
#include "net/verbs/peer_link.hpp"

#include <algorithm>
#include <cstring>

#include "net/verbs/endpoint_port.hpp"

namespace mpix::net::verbs {
namespace {

Capacity datagram_capacity(const QueueSizes& own, const PortAddress& peer) {
  return Capacity::of(std::min<int>(own.datagram_bytes, peer.datagram_bytes),
                      peer.datagram_receives);
}

}  // namespace

PeerLink::PeerLink(EndpointPort& port, Contact peer)
    : Link(max_packet_bytes),
      port_(port),
      queues_(port.queues_),
      peer_(std::move(peer)),
      destination_{queues_.adapter().handle_for(address_of(*peer_).location),
                   address_of(*peer_).queue_pair, address_of(*peer_).queue_key},
      peer_key_(address_of(*peer_).key),
      channel_(*this, port.pool_, datagram_capacity(queues_.sizes(), address_of(*peer_))) {
  if (queues_.sizes().rc_peers == 0 || address_of(*peer_).shared_receives == 0) rc_ = Rc::never;
}

// Puts the link on the port's lists.
void PeerLink::schedule() {
  if (!in_timed_list_) [[unlikely]] {
    port_.add_timed(*this);
  }
  if (channel_.wants_flush() && !in_due_list_) port_.add_due(*this);
}

// The first fault is only a hint in the report of a loss, so it may be left out for lack of memory.
template <class... Arguments>
void PeerLink::note_fault(fmt::format_string<const Arguments&...> format,
                          const Arguments&... arguments) {
  try {
    if (first_fault_.empty()) first_fault_ = fmt::format(format, arguments...);
  } catch (const std::bad_alloc&) {
    return;
  }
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
  if (rc_ == Rc::unused && ++packets_ >= port_.packets_before_rc_) [[unlikely]] {
    offer_connection();
  }
  schedule();
}

bool PeerLink::transmit(Route route, const Header& header, std::span<const std::byte> payload) {
  SendQueue& queue = route == Route::connection ? connection_->packets() : queues_.datagrams();
  std::byte* buffer = queues_.next_buffer(queue);
  if (buffer == nullptr) return false;
  // The post copies an inline send, so the stack, which is in the cache, serves for it.
  const std::size_t bytes = sizeof(Header) + payload.size();
  alignas(Header) std::byte few[most_inline_bytes];
  if (bytes <= queue.inline_bytes) buffer = few;
  auto* const sent = new (buffer) Header(header);
  sent->key = peer_key_;
  sent->from = port_.address_;
  std::memcpy(buffer + sizeof(Header), payload.data(), payload.size());
  // The port outlives a closing link's last words only if it can see them complete.
  const bool signal = std::exchange(signal_next_, false) || life_ != Life::open;
  const int error = queues_.send(queue, {buffer, bytes}, destination_, signal);
  if (error != 0) [[unlikely]] {
    note_refusal(route, error);
  }
  // To the channel, a refused datagram is one more that was lost.
  return error == 0 || route == Route::datagram;
}

[[gnu::noinline]] void PeerLink::note_refusal(Route route, int error) {
  must_hang_up_ |= route == Route::connection;
  note_fault("ibv_post_send failed: {}", std::strerror(error));
}

[[gnu::flatten]] bool PeerLink::receive(const Fragment& fragment) {
  if (life_ == Life::lost) return true;
  const bool sound = channel_.receive(fragment, *this);
  schedule();
  return sound;
}

void PeerLink::accept(const Envelope& envelope, std::span<const std::byte> payload) {
  if (envelope.kind < static_cast<std::uint8_t>(Control::offer)) [[likely]] {
    if (is_declining() || !port_.receiver_->deliver(peer_->address, envelope, payload))
        [[unlikely]] {
      keep(envelope, payload);
    }
    return;
  }
  take_control(static_cast<Control>(envelope.kind), payload);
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

bool PeerLink::flush() {
  bool done = channel_.flush();
  if (rc_ == Rc::ready && !must_hang_up_) {
    if (const int error = connection_->post_reads()) note_refusal(Route::connection, error);
    done = done && !connection_->has_reads_to_post();
  }
  if (!must_hang_up_) return done;
  hang_up();
  return false;
}

void PeerLink::complete_send(const SendQueue& queue, void* read, ibv_wc_status status) {
  if (status != IBV_WC_SUCCESS) {
    note_fault("its RC QP failed: {}", ibv_wc_status_str(status));
    hang_up();
  } else if (read != nullptr) {
    connection_->complete_read(queue, read);
  }
}

void PeerLink::send_control(Control control, std::span<const std::byte> payload) {
  std::ranges::copy(payload, channel_.reserve(payload.size()));
  commit_control(control);
}

void PeerLink::commit_control(Control control) {
  channel_.commit<Channel::Ends>({0, 0, static_cast<std::uint8_t>(control)}, *this);
  schedule();
}

// False if the endpoint has no QP to spare, the device refuses one, or memory is short.
[[gnu::noinline]] bool PeerLink::offer_connection() {
  const QueueSizes& sizes = queues_.sizes();
  if (queues_.connected_count() / sizes.qps_per_peer >= sizes.rc_peers) return false;
  try {
    // The PSN differs between connections, so a QP's next owner takes no late packet.
    const std::uint32_t first_psn =
        (port_.port_address_.key + queues_.connected_total()) * 0x9e3779b1;
    connection_ = std::make_unique<Connection>(queues_, *this, first_psn, port_.ended_fetches_);
    send_control(Control::offer, bytes_of(connection_->offer()));
  } catch (const std::exception&) {
    drop_connection();
    return false;
  }
  rc_ = Rc::offered;
  return true;
}

void PeerLink::take_offer(std::span<const std::byte> payload) {
  ConnectRequest offer;
  if (payload.size() == sizeof offer) std::memcpy(&offer, payload.data(), sizeof offer);
  if (offer.count == 0 || offer.count > offer.numbers.size()) {
    ++port_.dropped_packets_;
    return hang_up();
  }
  if (rc_ == Rc::unused && life_ == Life::open) offer_connection();
  if (rc_ != Rc::offered) return hang_up();
  try {
    connection_->join(offer, address_of(*peer_).location);
    send_control(Control::joined);
  } catch (const std::exception& failure) {
    note_fault("{}", failure.what());
    return hang_up();
  }
  rc_ = Rc::joined;
}

[[gnu::noinline]] void PeerLink::take_control(Control control, std::span<const std::byte> payload) {
  switch (control) {
    case Control::offer: return take_offer(payload);
    case Control::joined:
      if (rc_ != Rc::joined) return;
      rc_ = Rc::ready;
      channel_.use_connection(
          Capacity::of(std::min<int>(queues_.sizes().slot_bytes, address_of(*peer_).slot_bytes),
                       address_of(*peer_).shared_receives));
      return port_.add_due(*this);
    case Control::hang_up: return drop_connection();
    case Control::goodbye: close(Life::closed); return channel_.hasten_status();
    default: ++port_.dropped_packets_;
  }
}

// The peer stays on UD from now on.
void PeerLink::drop_connection() {
  rc_ = Rc::never;
  must_hang_up_ = false;
  connection_.reset();
  channel_.use_datagrams();
  schedule();
}

void PeerLink::hang_up() {
  drop_connection();
  try {
    if (life_ < Life::leaving) send_control(Control::hang_up);
  } catch (const std::bad_alloc&) {
    must_hang_up_ = true;
    port_.add_due(*this);
  }
}

// A large message makes a peer busy at once. Its reads wait until the connection is ready.
bool PeerLink::can_read() {
  if (rc_ == Rc::unused) offer_connection();
  return connection_ != nullptr;
}

std::optional<RemoteKey> PeerLink::expose(std::span<const std::byte> buffer) {
  if (buffer.empty() || !can_read()) return {};
  Owned<ibv_mr> region =
      queues_.adapter().pin(buffer.data(), buffer.size(), IBV_ACCESS_REMOTE_READ);
  if (!region) return {};
  const RemoteKey rkey{reinterpret_cast<std::uintptr_t>(buffer.data()), region->rkey};
  exposed_.emplace(rkey.key, std::move(region));
  return rkey;
}

void PeerLink::withdraw(const RemoteKey& rkey) { exposed_.erase(rkey.key); }

bool PeerLink::fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie) {
  if (into.empty() || queues_.adapter().read_depth_to(address_of(*peer_).location) == 0 ||
      !can_read() || !connection_->add_fetch(rkey, into, cookie)) {
    return false;
  }
  if (!flush()) port_.add_due(*this);
  return true;
}

}  // namespace mpix::net::verbs
