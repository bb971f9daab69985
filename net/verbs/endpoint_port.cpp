// The port's poll, its timers, and how it rests and drains.
#include "net/verbs/endpoint_port.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <ctime>

namespace mpix::net::verbs {
namespace {

constexpr int entries_per_poll = 16;
constexpr int polls_per_clock = 16;

// Moves every 1 to 10 ms, and costs a few loads.
Time coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Time(now.tv_sec * 1000 + now.tv_nsec / 1'000'000);
}

}  // namespace

EndpointPort::EndpointPort(Adapter& adapter, const Options& options, const PortRequest& request,
                           Keys keys)
    : address_(request.address),
      presence_(request.presence),
      timeout_(options.timeout),
      mode_(options.mode),
      alarm_{false, false, request.doorbell},
      queues_(adapter, size_queues(options, adapter.limits()), keys.queue_key, alarm_) {
  const QueueSizes& sizes = queues_.sizes();
  port_address_.location = adapter.location();
  port_address_.queue_pair = queues_.datagram_number();
  port_address_.queue_key = keys.queue_key;
  port_address_.key = keys.key;
  port_address_.datagram_bytes = sizes.datagram_bytes;
  port_address_.datagram_receives = sizes.datagram_receives;
  port_address_.slot_bytes = sizes.slot_bytes;
  port_address_.shared_receives = sizes.rc_peers > 0 ? sizes.shared_receives : 0;
  if (presence_ != nullptr) presence_->enter(address_);
}

EndpointPort::~EndpointPort() {
  if (presence_ != nullptr) presence_->leave(address_);
}

Link& EndpointPort::link(const Contact& peer) {
  PeerLink& link = link_to(peer);
  // The receiver may have had no use for this peer when it was first told.
  if (link.life_ == PeerLink::Life::lost) note_loss(link);
  return link;
}

PeerLink& EndpointPort::link_to(const Contact& peer) {
  for (auto* list : {&due_, &timed_, &declining_}) list->reserve(std::bit_ceil(links_.size() + 1));
  const auto [place, added] = links_.try_emplace(peer->address, *this, peer);
  if (added && presence_ != nullptr) presence_->take_card(address_, peer->address);
  if (added && breakdown_ != nullptr) place->second.lose();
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
  if (!peer || !fabric_mismatch(port_address_.location, address_of(*peer).location).empty())
    return nullptr;
  try {
    return &link_to(peer);
  } catch (const Failure&) {
    return nullptr;
  }
}

bool EndpointPort::poll(Receiver& receiver) {
  receiver_ = &receiver;
  ibv_wc entries[entries_per_poll];
  const int count = ibv_poll_cq(queues_.cq(), entries_per_poll, entries);
  if (count > 0) {
    for (int i = 0; i < count; ++i) {
      // The CQ gives each entry only once, so the others are taken before this is passed on.
      try {
        take(entries[i]);
      } catch (const std::bad_alloc&) {
        lacked_memory_ = has_news_ = true;
      }
    }
    // Before any status invites more.
    if (const int error = queues_.repost()) {
      break_down("ibv_post_recv failed", std::strerror(error));
    }
  } else if (count < 0) [[unlikely]] {
    break_down("ibv_poll_cq failed");
  }
  polled_since_arming_.store(count < entries_per_poll, std::memory_order_relaxed);
  if (--polls_until_clock_ == 0) tick(count < entries_per_poll);
  if (!due_.empty()) flush_due();
  const bool told = (!ended_fetches_.empty() || has_news_) && tell_receiver();
  return count > 0 || told;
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

inline void EndpointPort::take(const ibv_wc& entry) {
  if (Queues::work_of(entry) == Queues::Work::send) {
    const auto [queue, read] = queues_.complete_send(entry);
    if (queue != nullptr && queue->link != nullptr) {
      queue->link->complete_send(*queue, read, entry.status);
    } else if (queue == &queues_.datagrams() && entry.status != IBV_WC_SUCCESS) {
      take_failure(entry, true);
    }
    return;
  }
  const std::span<const std::byte> bytes = queues_.take_received(entry);
  if (entry.status != IBV_WC_SUCCESS) [[unlikely]] {
    // An RC QP's failure reaches the sender, which hangs up.
    if (Queues::work_of(entry) == Queues::Work::datagram_receive) take_failure(entry, false);
    return;
  }
  Fragment fragment;
  if (decode(bytes, port_address_.key, fragment)) [[likely]] {
    if (last_sender_ == nullptr || last_sender_->address() != fragment.header.from) {
      last_sender_ = link_from(fragment.header.from);
    }
    if (last_sender_ != nullptr && last_sender_->receive(fragment)) return;
  }
  ++dropped_packets_;
}

// A failed completion of the UD QP. Only flushed receives mean that the QP is beyond repair.
void EndpointPort::take_failure(const ibv_wc& entry, bool sent) {
  if (entry.status == IBV_WC_WR_FLUSH_ERR) {
    if (sent) return;
    return break_down("the UD QP failed", datagram_fault_ != nullptr
                                              ? datagram_fault_
                                              : ibv_wc_status_str(entry.status));
  }
  if (datagram_fault_ == nullptr) datagram_fault_ = ibv_wc_status_str(entry.status);
  if (!sent) {
    ++dropped_packets_;
    return;
  }
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTS;
  ibv_modify_qp(queues_.datagrams().qp.get(), &attributes, IBV_QP_STATE);
}

void EndpointPort::tick(bool cq_is_empty) {
  polls_until_clock_ = polls_per_clock;
  if (alarm_.cq_failed.load(std::memory_order_relaxed)) break_down("the CQ failed");
  if (!has_timers_.load(std::memory_order_relaxed)) return;
  const Time now = coarse_now();
  if (now == std::exchange(last_tick_, now)) return;

  if (cq_is_empty) queues_.reap();
  std::erase_if(timed_, [&](PeerLink* link) { return !(link->in_timed_list_ = link->tick(now)); });
  has_timers_.store(!timed_.empty() || !due_.empty() || has_news_ || queues_.has_retired(),
                    std::memory_order_relaxed);
}

void EndpointPort::flush_due() {
  std::erase_if(due_, [](PeerLink* link) { return !(link->in_due_list_ = !link->flush()); });
  // Those that found no slot take turns at being first.
  if (due_.size() > 1) std::rotate(due_.begin(), due_.begin() + 1, due_.end());
}

// Each is struck off only after its call, which may throw.
[[gnu::noinline]] bool EndpointPort::tell_receiver() {
  has_timers_.store(true, std::memory_order_relaxed);
  bool told = !ended_fetches_.empty();
  for (; !ended_fetches_.empty(); ended_fetches_.pop_front()) {
    receiver_->fetched(ended_fetches_.front().cookie, ended_fetches_.front().succeeded);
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
    if (link.is_declining()) {
      postponed = true;
    } else {
      link.report_loss(*receiver_);
      told = true;
    }
  }
  has_losses_ = postponed;
  return told;
}

void EndpointPort::break_down(const char* what, const char* why) {
  if (breakdown_ != nullptr) return;
  breakdown_ = what;
  breakdown_cause_ = why;
  for (auto& [address, link] : links_) link.lose();
}

std::string EndpointPort::describe_breakdown() const {
  return breakdown_cause_ != nullptr ? fmt::format("{}: {}", breakdown_, breakdown_cause_)
                                     : breakdown_;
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
  if (alarm_.armed.exchange(true)) return;
  // The CQ reports only entries that come after this call.
  polled_since_arming_.store(false, std::memory_order_relaxed);
  if (ibv_req_notify_cq(queues_.cq(), 0) != 0) alarm_.armed = false;
}

bool EndpointPort::needs_poll() const {
  return !alarm_.armed || !polled_since_arming_.load(std::memory_order_relaxed) ||
         has_timers_.load(std::memory_order_relaxed);
}

bool EndpointPort::drain() {
  polls_until_clock_ = 1;
  // A freed endpoint will never take these.
  for (; !declining_.empty(); declining_.pop_back()) declining_.back()->discard_declined();
  bool closed = true;
  for (auto& [address, link] : links_) closed = link.drain() && closed;
  flush_due();
  const SendQueue& datagrams = queues_.datagrams();
  return !has_losses_ && (breakdown_ != nullptr || (closed && datagrams.posted == datagrams.tail));
}

void EndpointPort::report(PortReport& report) const {
  report.device = queues_.adapter().name();
  report.queue_pairs += 1 + queues_.connected_count();
  report.queue_pairs_opened += 1 + queues_.connected_total();
  report.dropped_packets += dropped_packets_;
  report.retransmissions += past_retransmissions_;
  for (const auto& [address, link] : links_) report.retransmissions += link.retransmissions();
}

}  // namespace mpix::net::verbs
