// A link's packets, in both directions.
#include "net/ofi/peer_link.hpp"

#include "net/ofi/endpoint_port.hpp"

namespace mpix::net::ofi {
namespace {

constexpr std::uint32_t full_credit = 512 * 1024;
// What a packet costs beyond its payload, here or in the provider's queues.
constexpr std::uint32_t packet_overhead = 256;
constexpr int most_frames_held = 64;
// To a peer that refuses connections, each attempt to post is an attempt to connect. So after this
// long there is one for each tick.
constexpr Time time_of_eager_retries{100};

}  // namespace

PeerLink::PeerLink(EndpointPort& port, Address peer, const Name& name)
    : Link(max_packet_bytes), port_(port), peer_(peer), is_welcome_(!port.greets_), name_(name) {}

PeerLink::~PeerLink() {
  if (destination_ != FI_ADDR_NOTAVAIL) port_.domain_->release(name_);
}

// Puts the link on the port's lists.
void PeerLink::schedule() {
  if (!in_timed_list_ && waits()) port_.add_timed(*this);
  if (!in_busy_list_ && has_work()) port_.add_busy(*this);
}

bool PeerLink::has_work() const {
  return !unsent_.empty() || status_due_ || ping_due_ || has_deliverable() ||
         !operations_.empty() || loss_unreported_;
}

bool PeerLink::find_destination() {
  if (destination_ == FI_ADDR_NOTAVAIL) [[unlikely]] {
    destination_ = port_.domain_->resolve(name_);
    if (destination_ == FI_ADDR_NOTAVAIL) note_fault("fi_av_insert", FI_EADDRNOTAVAIL);
  }
  return destination_ != FI_ADDR_NOTAVAIL;
}

// It is injected, so that its loss is no fault of the link's.
void PeerLink::send_greeting(std::uint8_t flags) {
  if (!is_welcome_) flags |= Header::is_hello;
  std::array<std::byte, sizeof(Header) + sizeof(Name)> message{};
  const Header header{.key = key_of(port_.job_, peer_), .from = port_.address_, .flags = flags};
  const std::size_t bytes = encode(message.data(), 0, header, &port_.port_address_);
  const ssize_t result = port_.domain_->inject({message.data(), bytes}, destination_);
  if (result == -FI_EAGAIN) return;
  if (result != 0) return note_fault("fi_inject", result);
  hello_due_ = false;
  waited_at_hello_ = waited_;
}

void PeerLink::take_greeting(const Header& header) {
  if (header.has(Header::is_welcome) && !is_welcome_) is_welcome_ = progressed_ = true;
  if (header.has(Header::is_hello) && fault_ == nullptr && find_destination())
    send_greeting(Header::is_welcome);
}

bool PeerLink::may_post() {
  if (!is_welcome_ && hello_due_) [[unlikely]] {
    send_greeting(0);
  }
  return is_welcome_;
}

Frame* PeerLink::spare_frame() {
  if (fault_ != nullptr || frames_held_ >= most_frames_held || !find_destination()) return nullptr;
  return port_.frames_.spare(frames_held_ == 0);
}

// The last of the unsent frames, if it has room for another record.
Frame* PeerLink::unfilled_frame(std::size_t payload_bytes) {
  if (unsent_.empty()) return nullptr;
  Frame& last = unsent_.back();
  return record_start(last.bytes) + payload_bytes <= max_packet_bytes ? &last : nullptr;
}

std::byte* PeerLink::reserve(std::size_t bytes) {
  if (life_ >= Life::leaving) [[unlikely]] {
    return port_.discarded_.get();
  }
  if (sent_cost_ - peer_consumed_ >= full_credit) return nullptr;
  reserved_bytes_ = bytes;
  if (Frame* const shared = unfilled_frame(bytes))
    return shared->data + record_start(shared->bytes) + sizeof(Header);
  Frame* const frame = spare_frame();
  return frame != nullptr ? frame->data + sizeof(Header) : nullptr;
}

void PeerLink::commit(const Envelope& envelope) {
  if (life_ >= Life::leaving) [[unlikely]] {
    ++dropped_;
    return;
  }
  progressed_ |= all_acknowledged();
  // An early answer shows that the peer is there, and ends the sending of the name.
  ping_due_ |= !is_known_ && all_acknowledged();
  sent_cost_ += reserved_bytes_ + packet_overhead;
  const bool is_blocked = !unsent_.empty() && !port_.batcher_.is_holding(*this);
  add_record({.sequence = next_sequence_++,
              .first = envelope.first,
              .second = envelope.second,
              .kind = envelope.kind,
              .payload_bytes = static_cast<std::uint32_t>(reserved_bytes_)});
  const bool may_wait = unsent_.size() == 1 && waited_ < time_of_eager_retries;
  if (!is_blocked && !port_.batcher_.holds_back(*this, reserved_bytes_, may_wait)) post_unsent();
  schedule();
}

// To the unfilled frame, or else to the one that spare_frame() has found.
void PeerLink::add_record(Header header) {
  header.key = key_of(port_.job_, peer_);
  header.received = expected_;
  header.consumed = reported_consumed_ = consumed_;
  header.from = port_.address_;
  if (std::exchange(ping_due_, false)) header.flags |= Header::wants_status;
  if (pieces_in_flight_ > 0) header.flags |= Header::is_busy;
  status_due_ = false;
  sent_lately_ = true;

  if (unfilled_frame(header.payload_bytes) == nullptr) {
    port_.frames_.take(unsent_);
    ++frames_held_;
    Frame& fresh = unsent_.back();
    fresh.link = this;
    fresh.operation = nullptr;
    fresh.is_status = header.has(Header::is_status);
    fresh.bytes = 0;
  }
  const bool needs_name = !is_known_ && !header.has(Header::is_status);
  Frame& frame = unsent_.back();
  frame.bytes =
      encode(frame.data, frame.bytes, header, needs_name ? &port_.port_address_ : nullptr);
}

// For the first unsent frame. A status is never injected, so that its failure names the link.
bool PeerLink::post(Frame& frame) {
  Domain& domain = *port_.domain_;
  const bool injects = !frame.is_status && domain.can_inject(frame.bytes);
  const ssize_t result = injects ? domain.inject({frame.data, frame.bytes}, destination_)
                                 : domain.send(frame.posting(frame.bytes), destination_);
  if (result != 0) [[unlikely]] {
    if (result != -FI_EAGAIN) note_fault("fi_send", result);
    return false;
  }
  port_.frames_.note_posted(unsent_);
  if (injects) {
    port_.frames_.note_completed(frame);
    --frames_held_;
  }
  return true;
}

void PeerLink::post_unsent() {
  while (fault_ == nullptr && !unsent_.empty() && may_post() && post(unsent_.front())) {
  }
}

void PeerLink::send_status() {
  if ((!status_due_ && !ping_due_) || !unsent_.empty()) return;
  if (spare_frame() != nullptr) {
    const std::uint8_t goodbye = life_ >= Life::leaving ? Header::is_goodbye : 0;
    add_record({.flags = static_cast<std::uint8_t>(Header::is_status | goodbye)});
    post_unsent();
  }
  // The answer to a goodbye gets one attempt, since the peer does not wait long for it.
  if (life_ >= Life::closed) close(life_);
}

void PeerLink::complete(Frame& frame, int error) {
  --frames_held_;
  if (frame.operation != nullptr) return complete_piece(frame, error);
  if (error != 0) note_fault("a send", error);
}

bool PeerLink::take_counts(const Header& header) {
  if (distance(next_sequence_, header.received) > 0 || distance(sent_cost_, header.consumed) > 0)
    return false;
  if (distance(peer_consumed_, header.consumed) > 0) peer_consumed_ = header.consumed;
  if (distance(acknowledged_, header.received) > 0) {
    acknowledged_ = header.received;
    is_known_ = progressed_ = true;
  }
  // A peer that answers, but never gets a packet that was sent, has lost its connection in between.
  progressed_ |= all_acknowledged() || header.has(Header::is_busy);
  return true;
}

bool PeerLink::receive(const Record& record, Receiver& receiver) {
  const Header& header = record.header;
  if (life_ >= Life::closed) return true;
  if (header.has(Header::is_hello | Header::is_welcome)) [[unlikely]] {
    take_greeting(header);
    return true;
  }
  if (!take_counts(header)) return false;
  heard_ = true;
  const bool sound = header.has(Header::is_status) || take_packet(record, receiver);
  if (header.has(Header::is_goodbye)) close(Life::closed);
  status_due_ |= header.has(Header::wants_status);
  schedule();
  return sound;
}

bool PeerLink::take_packet(const Record& record, Receiver& receiver) {
  const Header& header = record.header;
  const Envelope envelope{header.first, header.second, header.kind};
  const std::int32_t ahead = distance(expected_, header.sequence);
  if (ahead == 0 && kept_.empty() && receiver.deliver(peer_, envelope, record.payload)) [[likely]] {
    ++expected_;
    consume(record.payload.size());
    return true;
  }
  if (ahead < 0 || ahead > static_cast<std::int32_t>(full_credit / packet_overhead)) return false;
  auto place = kept_.end();
  while (place != kept_.begin() && distance(header.sequence, std::prev(place)->sequence) >= 0) {
    if ((--place)->sequence == header.sequence) return false;
  }
  place = kept_.insert(place,
                       {header.sequence, envelope, {record.payload.begin(), record.payload.end()}});
  for (; place != kept_.end() && place->sequence == expected_; ++place) ++expected_;
  return true;
}

void PeerLink::consume(std::size_t bytes) {
  consumed_ += bytes + packet_overhead;
  status_due_ |= consumed_ - reported_consumed_ >= full_credit / 4 && life_ < Life::closed;
}

bool PeerLink::deliver_kept(Receiver& receiver) {
  bool worked = false;
  while (has_deliverable()) {
    const Kept& kept = kept_.front();
    // Receivers copy from the payload, and memcpy takes no null pointer even for zero bytes.
    const std::byte* const data =
        kept.payload.empty() ? port_.discarded_.get() : kept.payload.data();
    if (!receiver.deliver(peer_, kept.envelope, {data, kept.payload.size()})) break;
    consume(kept.payload.size());
    kept_.pop_front();
    worked = true;
  }
  return worked;
}

bool PeerLink::advance(Receiver& receiver) {
  bool worked = deliver_kept(receiver);
  try {
    if (std::exchange(ticked_, false) || progressed_ || waited_ < time_of_eager_retries) {
      post_unsent();
      post_operations();
    }
    send_status();
  } catch (const std::bad_alloc&) {
    // The step that failed has changed nothing, and the next poll tries it again.
  }
  worked |= end_operations(receiver);
  if (loss_unreported_ && kept_.empty() && operations_.empty()) {
    report_loss(receiver);
    worked = true;
  }
  return worked;
}

}  // namespace mpix::net::ofi
