// The port's poll, its timers, and how it rests and drains.
#include "net/verbs/endpoint_port.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace mpix::net::verbs {
namespace {

constexpr int polls_per_clock = 16;

// Keeps the links for which `stays` holds. Those that it adds meanwhile stay too.
template <class Stays>
void sweep(std::vector<PeerLink*>& links, Stays stays) {
  const std::size_t count = links.size();
  auto kept = links.begin();
  for (std::size_t i = 0; i < count; ++i) {
    if (stays(*links[i])) *kept++ = links[i];
  }
  links.erase(kept, links.begin() + static_cast<std::ptrdiff_t>(count));
}

}  // namespace

EndpointPort::EndpointPort(Adapter& home, Adapter* standby, const Options& options,
                           const PortRequest& request, Keys keys)
    : address_(request.address),
      presence_(request.presence),
      timeout_(options.timeout),
      mode_(options.mode),
      copy_limit_(options.copy_limit),
      errands_(has_unlocked_work_, *request.doorbell) {
  const auto open_rail = [&](int rail, Adapter& adapter, const QueueSizes& sizes) {
    rails_[rail] =
        std::make_unique<Queues>(adapter, sizes, keys.queue_key, errands_, request.doorbell);
    port_address_.rails[rail] = rails_[rail]->address();
  };
  open_rail(0, home, size_queues(options, home.limits()));
  try {
    if (standby != nullptr) open_rail(1, *standby, size_standby(options, standby->limits()));
  } catch (const Failure& failure) {
    static std::atomic<bool> has_warned{false};
    if (!has_warned.exchange(true))
      warn(fmt::format("endpoints on {} cannot fail over: {}", home.name(), failure.what()));
  }
  active_ = rails_[0].get();
  const QueueSizes& sizes = active_->sizes();
  lender_.buffers =
      (sizes.shared_receives > 0 ? sizes.shared_receives : sizes.datagram_receives) / 4;
  port_address_.queue_key = keys.queue_key;
  port_address_.key = keys.key;
  port_address_.srq_number = active_->srq_number();
  if (presence_ != nullptr) presence_->enter(address_);
}

EndpointPort::~EndpointPort() {
  if (presence_ != nullptr) presence_->leave(address_);
  errands_.stop();
}

void EndpointPort::expect_peers(int count) {
  expected_peers_ = count;
  if (errands_.idle()) neighbours_.reset();
}

std::unique_ptr<Registration> EndpointPort::register_window(std::span<std::byte> memory) {
  const QueueSizes& sizes = rails_[0]->sizes();
  if (memory.empty() || sizes.rc_peers == 0 || sizes.connections == Connections::xrc)
    return nullptr;
  ++registrations_;
  return rails_[0]->adapter().register_window(memory);
}

Link& EndpointPort::link(const Contact& peer) {
  PeerLink& link = link_to(peer);
  // The receiver may have had no use for this peer when it was first told.
  if (link.life_ == PeerLink::Life::lost) note_loss(link);
  return link;
}

PeerLink& EndpointPort::link_to(const Contact& peer) {
  // In a sweep, a link may be added again while its old entry is still there.
  for (auto* list : {&due_, &timed_, &declining_})
    list->reserve(2 * std::bit_ceil(links_.size() + 1));
  const auto [place, added] = links_.try_emplace(peer->address, *this, peer);
  if (added && presence_ != nullptr) presence_->take_card(address_, peer->address);
  if (added && broken_down_) place->second.lose();
  return place->second;
}

bool EndpointPort::forget(Address peer) {
  PeerLink& link = links_.at(peer);
  if (!link.is_dispensable()) return false;
  std::erase(timed_, &link);
  if (last_sender_ == &link) last_sender_ = nullptr;
  past_retransmissions_ += link.retransmissions();
  links_.erase(peer);
  return true;
}

// Null for a stranger. It sends again, and in time its card comes with its question.
PeerLink* EndpointPort::link_from(Address sender) {
  if (const auto found = links_.find(sender); found != links_.end()) return &found->second;
  Contact peer = find_card(sender);
  if (!peer && presence_ != nullptr) peer = presence_->take_card(address_, sender);
  if (!peer ||
      !fabric_mismatch(port_address_.home().location, address_of(*peer).home().location).empty()) {
    return nullptr;
  }
  return &link_to(peer);
}

int EndpointPort::poll_rail(Queues& rail) {
  ibv_wc entries[entries_per_poll];
  const int count = rail.poll(entries);
  if (count == 0) return 0;
  for (int i = 0; i < count; ++i) {
    // The CQ gives each entry only once, so the others are taken before this is passed on.
    try {
      take(rail, entries[i]);
    } catch (const std::bad_alloc&) {
      lacked_memory_ = has_news_ = true;
    }
  }
  // Before any status invites more.
  rail.repost();
  return count;
}

bool EndpointPort::poll(Receiver& receiver) {
  receiver_ = &receiver;
  active_->ring();
  const int count = poll_rail(*active_);
  polled_since_arming_.store(count < entries_per_poll, std::memory_order_relaxed);
  const bool ticked = --polls_until_clock_ == 0 && tick(count < entries_per_poll);
  if (!due_.empty()) advance_due();
  const bool told = (!operations_.ended.empty() || has_news_) && tell_receiver();
  return count > 0 || ticked || told;
}

bool EndpointPort::deliver_declined() {
  bool worked = false;
  std::erase_if(declining_, [&](PeerLink* link) {
    worked |= link->deliver_declined(*receiver_);
    return !link->is_declining();
  });
  // They take turns at being first, for a receiver that takes only a few.
  if (worked && declining_.size() > 1) {
    std::rotate(declining_.begin(), declining_.begin() + 1, declining_.end());
  }
  return worked;
}

inline void EndpointPort::take(Queues& rail, const ibv_wc& entry) {
  if (Queues::work_of(entry) == Queues::Work::send) return take_send(rail, entry);
  Fragment fragment;
  if (decode(rail.take_received(entry), port_address_.key, fragment)) [[likely]] {
    if ((fragment.header.flags & Header::is_probe) != 0) [[unlikely]] {
      return take_probe(fragment.header);
    }
    if (last_sender_ == nullptr || last_sender_->address() != fragment.header.from) {
      last_sender_ = link_from(fragment.header.from);
    }
    if (last_sender_ != nullptr && last_sender_->receive(fragment)) return;
  }
  // A flushed receive held no packet. An RC QP's failure reaches the sender, which hangs up.
  if (entry.status != IBV_WC_WR_FLUSH_ERR) ++dropped_packets_;
}

void EndpointPort::take_send(Queues& rail, const ibv_wc& entry) {
  const SendSlot* const slot = rail.complete_send(entry);
  if (slot == nullptr) return;
  Connection* const connection = slot->queue->connection;
  if (entry.status == IBV_WC_SUCCESS) {
    if (slot->tracker != nullptr && connection != nullptr) slot->tracker->completed(*slot);
  } else if (!slot->queue->connected) {
    rail.note_datagram_fault(ibv_wc_status_str(entry.status));
  } else if (connection != nullptr) {
    connection->fail("a work request", ibv_wc_status_str(entry.status));
  }
}

// Says whether the idle rail had any work.
bool EndpointPort::tick(bool cq_is_empty) {
  polls_until_clock_ = polls_per_clock;
  const bool worked = rails_[1] && poll_idle_rail();
  const bool tends = rails_need_tending();
  if (tends) has_timers_.store(true, std::memory_order_relaxed);
  if (!has_timers_.load(std::memory_order_relaxed)) return worked;
  const Time now = coarse_now();
  if (now == std::exchange(last_tick_, now)) return worked;

  if (tends) {
    if (cq_is_empty) active_->keep_up();
    if (rails_[1] && !worked) idle_rail().keep_up();
    tend_rails(now);
  }
  sweep(timed_, [&](PeerLink& link) { return link.in_timed_list_ = link.tick(now); });
  has_timers_.store(!timed_.empty() || !due_.empty() || has_news_ || rails_need_tending(),
                    std::memory_order_relaxed);
  return worked;
}

void EndpointPort::advance_due() {
  sweep(due_, [](PeerLink& link) { return link.in_due_list_ = !link.advance(); });
  // Those that found no slot take turns at being first.
  if (due_.size() > 1) std::rotate(due_.begin(), due_.begin() + 1, due_.end());
}

// Each is struck off only after its call, which may throw.
[[gnu::noinline]] bool EndpointPort::tell_receiver() {
  has_timers_.store(true, std::memory_order_relaxed);
  bool told = !operations_.ended.empty();
  while (!operations_.ended.empty()) {
    const Operation& ended = operations_.ended.front();
    if (ended.kind == Operation::Kind::fetch) {
      receiver_->fetched(ended.cookie, !ended.failed);
    } else {
      static_cast<Completion*>(ended.cookie)->complete(!ended.failed);
    }
    operations_.spare.splice(operations_.spare.begin(), operations_.ended,
                             operations_.ended.begin());
  }
  told |= deliver_declined();
  if (has_losses_) told |= report_losses();
  has_news_ = has_losses_ || !declining_.empty();
  if (std::exchange(lacked_memory_, false)) throw std::bad_alloc();
  return told;
}

bool EndpointPort::report_losses() {
  bool told = false;
  bool postponed = false;
  for (auto& [address, link] : links_) {
    if (!link.loss_unreported_) continue;
    // Its operations end when its QPs have stopped.
    if (link.is_declining() || link.rc_ != PeerLink::Rc::unused) {
      postponed = true;
    } else {
      link.report_loss(*receiver_);
      told = true;
    }
  }
  has_losses_ = postponed;
  return told;
}

void EndpointPort::add_timed(PeerLink& link) {
  link.in_timed_list_ = true;
  timed_.push_back(&link);
  has_timers_.store(true, std::memory_order_relaxed);
}

void EndpointPort::add_due(PeerLink& link) {
  if (std::exchange(link.in_due_list_, true)) return;
  due_.push_back(&link);
  has_timers_.store(true, std::memory_order_relaxed);
}

void EndpointPort::add_declining(PeerLink& link) {
  declining_.push_back(&link);
  has_news_ = true;
  has_timers_.store(true, std::memory_order_relaxed);
}

void EndpointPort::note_loss(PeerLink& link) {
  link.loss_unreported_ = has_losses_ = has_news_ = true;
  has_timers_.store(true, std::memory_order_relaxed);
}

void EndpointPort::rest() {
  polls_until_clock_ = 1;
  // The CQ reports only entries that come after this call.
  if (active_->arm()) polled_since_arming_.store(false, std::memory_order_relaxed);
}

bool EndpointPort::needs_poll() const {
  // A registration outlasts the time after which an endpoint counts as neglected. A helper would
  // then take over the transfer, and compete with the endpoint's own thread for its core and lock.
  if (errands_.is_attended()) return false;
  constexpr auto relaxed = std::memory_order_relaxed;
  return !rails_[0]->is_armed() || !polled_since_arming_.load(relaxed) ||
         has_timers_.load(relaxed) || adapter_changes() != seen_changes_.load(relaxed) ||
         (rails_[1] && (!rails_[1]->is_armed() || idle_rail_unread_.load(relaxed)));
}

bool EndpointPort::drain() {
  polls_until_clock_ = 1;
  // A freed endpoint will never take these.
  for (; !declining_.empty(); declining_.pop_back()) declining_.back()->discard_declined();
  bool closed = true;
  for (auto& [address, link] : links_) closed = link.drain() && closed;
  advance_due();
  const SendQueue& datagrams = active_->datagrams();
  const bool all_sent = !active_->sends_datagrams() || datagrams.posted == datagrams.tail;
  return closed && all_sent && !has_losses_ && operations_.ended.empty() && errands_.idle();
}

void EndpointPort::report(PortReport& report) const {
  report.device = active_->adapter().name();
  for (const auto& rail : rails_) {
    if (!rail) continue;
    report.queue_pairs += 1 + rail->connected_count();
    report.queue_pairs_opened += 1 + rail->connected_total();
  }
  report.registrations += registrations_;
  report.failovers += failovers_;
  report.dropped_packets += dropped_packets_;
  report.retransmissions += past_retransmissions_;
  for (const auto& [address, link] : links_) report.retransmissions += link.retransmissions();
}

}  // namespace mpix::net::verbs
