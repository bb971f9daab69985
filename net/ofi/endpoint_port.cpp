// The port's poll, its timers, and how it rests and drains.
#include "net/ofi/endpoint_port.hpp"

#include <fmt/core.h>

#include <bit>

namespace mpix::net::ofi {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
constexpr int entries_per_poll = 32;
constexpr int polls_per_clock = 16;
constexpr Time tick_interval{8};
// A longer gap between ticks is time for which this process stood still, and does not count.
constexpr Time longest_tick{500};

// Larger messages are fetched. An adapter must pin them first, which costs more than two copies.
constexpr std::size_t copy_limit_of_sockets = 32 * 1024;
constexpr std::size_t copy_limit_of_adapters = 256 * 1024;

struct WindowRegistration final : Registration {
  WindowKey key() const override { return {region.start.address, region.start.key, 1}; }

  Region region;
};

}  // namespace

EndpointPort::EndpointPort(const Surroundings& surroundings, int device, const PortRequest& request)
    : address_(request.address),
      job_(surroundings.job.place.job),
      presence_(request.presence),
      timeout_(surroundings.job.options.timeout),
      copy_limit_(surroundings.provider.uses_sockets ? copy_limit_of_sockets
                                                     : copy_limit_of_adapters),
      greets_(surroundings.provider.uses_sockets),
      descriptors_(surroundings.provider.uses_sockets ? &surroundings.descriptors : nullptr,
                   descriptors_of_port),
      domain_(std::make_shared<Domain>(*surroundings.provider.library,
                                       *surroundings.provider.domains[device])),
      port_address_(domain_->address()),
      discarded_(std::make_unique_for_overwrite<std::byte[]>(max_packet_bytes)),
      batcher_(surroundings.provider.uses_sockets ? &surroundings.alarms : nullptr),
      frames_(*domain_),
      last_tick_(coarse_now()),
      next_keep_alive_(timeout_ == Time{} ? Time::max() : last_tick_ + timeout_ / 4) {
  port_address_.device = static_cast<std::uint16_t>(device);
  try {
    if (domain_->descriptor() >= 0)
      alarm_.emplace(surroundings.alarms, domain_->descriptor(), *request.doorbell);
    if (presence_ != nullptr) presence_->enter(address_);
  } catch (...) {
    alarm_.reset();
    domain_->close();
    throw;
  }
}

EndpointPort::~EndpointPort() {
  if (presence_ != nullptr) presence_->leave(address_);
  alarm_.reset();
  domain_->close();
}

void EndpointPort::expect_peers(int count) {
  descriptors_.add(count);
  neighbours_.reset();
}

Region EndpointPort::register_users(std::span<const std::byte> memory, std::uint64_t access) {
  ++registrations_;
  return domain_->register_memory(memory, access);
}

std::unique_ptr<Registration> EndpointPort::register_window(std::span<std::byte> memory) {
  if (memory.empty() || !domain_->has_rma()) return nullptr;
  auto window = std::make_unique<WindowRegistration>();
  window->region = register_users(memory, FI_REMOTE_READ | FI_REMOTE_WRITE);
  if (!window->region) return nullptr;
  return window;
}

Link& EndpointPort::link(const Contact& peer) {
  PeerLink& link = link_to(peer->address, address_of(*peer).name);
  // The receiver may have had no use for this peer when it was first told.
  link.repeat_loss();
  return link;
}

PeerLink& EndpointPort::link_to(Address peer, const Name& name) {
  if (const auto found = links_.find(peer); found != links_.end()) return found->second;
  for (auto* list : {&busy_, &timed_}) list->reserve(std::bit_ceil(links_.size() + 1));
  PeerLink& link = links_.try_emplace(peer, *this, peer, name).first->second;
  // A stranger's packets bring its name, so the card that came with its question is of no use.
  if (presence_ != nullptr) presence_->take_card(address_, peer);
  if (fault_ != nullptr) link.abandon();
  return link;
}

bool EndpointPort::forget(Address peer) {
  PeerLink& link = links_.at(peer);
  if (!link.is_dispensable()) return false;
  std::erase(timed_, &link);
  if (last_sender_ == &link) last_sender_ = nullptr;
  if (presence_ != nullptr) presence_->take_card(address_, peer);
  links_.erase(peer);
  return true;
}

// Needs no memory, since the CQ gives each entry only once.
bool EndpointPort::read_completions() {
  if (fault_ != nullptr) return false;
  fi_cq_msg_entry entries[entries_per_poll];
  int error = 0;
  const ssize_t count = domain_->poll(entries, error);
  if (count < 0) break_down("fi_cq_read failed", domain_->error_text(count));
  for (ssize_t i = 0; i < count; ++i) {
    // A failed injection names nothing. Its link finds that the packet is never acknowledged.
    if (entries[i].op_context == nullptr) continue;
    Frame& frame = *static_cast<Frame*>(static_cast<fi_context2*>(entries[i].op_context));
    if (frame.is_for_receives) {
      frame.bytes = std::min(entries[i].len, message_bytes);
      frame.taken = 0;
      frames_.note_arrival(frame);
      continue;
    }
    if (frame.link != nullptr) frame.link->complete(frame, error);
    if (frame.link == nullptr && error != 0) probe_fault_ = domain_->error_text(error);
    frames_.note_completed(frame);
  }
  return count != 0;
}

// False if the record is dropped.
bool EndpointPort::take(const Record& record, Receiver& receiver) {
  const Header& header = record.header;
  if (header.has(Header::is_probe)) return true;
  if (last_sender_ == nullptr || last_sender_->address() != header.from) {
    // Without a name it is from a peer that has a link, or else late news of one that has gone.
    if (header.name_bytes == 0 && !links_.contains(header.from))
      return header.has(Header::is_status);
    last_sender_ = &link_to(header.from, record.sender());
  }
  return last_sender_->receive(record, receiver);
}

void EndpointPort::take_records(Frame& frame, Receiver& receiver) {
  do {
    Record record;
    if (!decode({frame.data + frame.taken, frame.data + frame.bytes}, key_of(job_, address_),
                record)) {
      ++dropped_packets_;
      return;
    }
    if (!take(record, receiver)) ++dropped_packets_;
    frame.taken = record_start(frame.taken + record.bytes());
  } while (frame.taken < frame.bytes);
}

// A record for which there is no memory stays in its frame. Its link puts it back in order.
void EndpointPort::take_arrivals(Receiver& receiver) {
  std::list<Frame>& arrived = frames_.arrived();
  for (auto next = arrived.begin(); next != arrived.end();) {
    Frame& frame = *next++;
    try {
      take_records(frame, receiver);
    } catch (const std::bad_alloc&) {
      continue;
    }
    frames_.recycle(frame);
  }
  repost();
}

void EndpointPort::repost() {
  if (fault_ != nullptr) return;
  if (const ssize_t error = frames_.repost())
    break_down("fi_recv failed", domain_->error_text(error));
}

// An event of the descriptor counts as work, even without a completion. A provider that serves RMA
// in software moves it only while it is polled, and the waiter must not go back to sleep.
bool EndpointPort::poll(Receiver& receiver) {
  batcher_.end_run();
  bool worked = alarm_ && alarm_->take_event();
  worked |= read_completions();
  if (!frames_.all_posted()) take_arrivals(receiver);
  if (--polls_until_clock_ == 0) tick();
  is_settled_.store(false, relaxed);
  if (!busy_.empty()) worked |= advance_busy(receiver);
  is_settled_.store(!worked && busy_.empty() && (frames_.all_posted() || fault_ != nullptr),
                    relaxed);
  return worked;
}

bool EndpointPort::advance_busy(Receiver& receiver) {
  bool worked = false;
  // By index, since a link may add itself to the list.
  for (std::size_t i = 0; i < busy_.size(); ++i) worked |= busy_[i]->advance(receiver);
  std::erase_if(busy_, [](PeerLink* link) {
    link->schedule();
    return !(link->in_busy_list_ = link->has_work());
  });
  // They take turns at being first, for a receiver that takes only a few and for the spare frames.
  if (busy_.size() > 1) std::rotate(busy_.begin(), busy_.begin() + 1, busy_.end());
  return worked;
}

void EndpointPort::tick() {
  polls_until_clock_ = polls_per_clock;
  const Time now = coarse_now();
  if (now < next_tick_.load(relaxed)) return;
  const Time elapsed = std::min(now - std::exchange(last_tick_, now), longest_tick);
  frames_.tick();
  // By index, since a breakdown may add links.
  for (std::size_t i = 0; i < timed_.size(); ++i) timed_[i]->tick(elapsed);
  std::erase_if(timed_, [](PeerLink* link) { return !(link->in_timed_list_ = link->waits()); });
  if (now >= next_keep_alive_) {
    next_keep_alive_ = now + timeout_ / 4;
    for (auto& [address, link] : links_) link.keep_alive();
  }
  set_next_tick(timed_.empty() ? next_keep_alive_ : now + tick_interval);
}

void EndpointPort::add_busy(PeerLink& link) {
  link.in_busy_list_ = true;
  busy_.push_back(&link);
  is_settled_.store(false, relaxed);
}

// The link's first tick starts its timer, whatever time has passed since the port's last one.
void EndpointPort::add_timed(PeerLink& link) {
  link.in_timed_list_ = link.is_newly_timed_ = true;
  timed_.push_back(&link);
  if (timed_.size() == 1)
    set_next_tick(std::min(next_tick_.load(relaxed), coarse_now() + tick_interval));
}

void EndpointPort::stop_rma() {
  break_down("its libfabric endpoint was closed", "a peer was given up in the middle of RMA");
}

void EndpointPort::break_down(const char* what, const char* why) {
  if (fault_ != nullptr) return;
  fault_ = what;
  fault_cause_ = why;
  if (alarm_) alarm_->cancel();
  domain_->close();
  for (auto& [address, link] : links_) link.abandon();
  is_broken_.store(true, relaxed);
}

std::string EndpointPort::describe_breakdown() const {
  return fmt::format("{}: {}", fault_, fault_cause_);
}

void EndpointPort::rest() {
  polls_until_clock_ = 1;
  const bool may_wait = domain_->prepare_to_wait();
  if (may_wait) alarm_->arm();
  may_wait_.store(may_wait, relaxed);
  is_settled_.store(false, relaxed);
}

bool EndpointPort::needs_poll() const {
  if (!is_settled_.load(relaxed)) return true;
  if (is_broken_.load(relaxed)) return false;
  return !may_wait_.load(relaxed) || !alarm_->is_armed() ||
         coarse_now() >= next_tick_.load(relaxed);
}

bool EndpointPort::drain() {
  polls_until_clock_ = 1;
  bool closed = true;
  for (auto& [address, link] : links_) closed = link.drain() && closed;
  return closed;
}

void EndpointPort::report(PortReport& report) const {
  report.provider = provider();
  report.domain = domain_->info().domain_attr->name;
  report.registrations += registrations_;
  report.dropped_packets += dropped_packets_;
}

}  // namespace mpix::net::ofi
