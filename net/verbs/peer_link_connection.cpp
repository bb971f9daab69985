// The state machine by which two links connect, hang up, and connect again.
#include <algorithm>
#include <cstring>

#include "net/verbs/endpoint_port.hpp"
#include "net/verbs/peer_link.hpp"

namespace mpix::net::verbs {
namespace {

using namespace std::chrono_literals;

constexpr int least_packets_between_attempts = 16;
constexpr Time first_pause = 50ms;
constexpr Time pause_after_eviction = 1s;
constexpr Time longest_pause_after_refusal = 2s;
// A connection that fails again and again stalls its packets for seconds each time.
constexpr Time longest_pause_after_fault = 10min;
constexpr Time proof_of_health = 1min;

}  // namespace

void PeerLink::connection_failed() { port_.add_due(*this); }

[[gnu::noinline]] void PeerLink::consider_connection() {
  packets_until_rc_ = std::max(packets_before_rc(port_.mode_, port_.expected_peers_),
                               least_packets_between_attempts);
  want_connection();
}

// Whether there is one, or one is being made.
bool PeerLink::want_connection() {
  if (rc_ == Rc::unused && coarse_now() >= next_attempt_) start_connection();
  return is_connecting();
}

// Does nothing if the rails do not allow one, or if slots or memory are short.
void PeerLink::start_connection() try {
  const RailAddress peer = peer_rail();
  if (queues_->sizes().rc_peers == 0 || peer.connections == Connections::none ||
      uses_xrc() != (peer.connections == Connections::xrc) || life_ != Life::open ||
      !queues_->adapter().up()) {
    return;
  }
  if (!connected_) connected_ = std::make_unique<Connected>(port_.operations_);
  // A new connection has room for its first user, and another is not left without one.
  std::shared_ptr<Connection> connection = port_.connection_for(*this);
  if (!connection) return;
  connection->add(*this);
  connection_ = std::move(connection);
  rc_ = Rc::opening;
  attempt_.began = coarse_now();
  can_read_ = queues_->adapter().read_depth_to(peer.location) > 0;
  port_.add_due(*this);
} catch (const std::bad_alloc&) {
  return;
}

// The envelope names the rails that the peer takes the two sides to be on.
void PeerLink::take_offer(const Envelope& envelope, std::span<const std::byte> payload) {
  if (life_ >= Life::leaving || std::exchange(attempt_.peer_offered, true)) return;
  ConnectRequest offer;
  if (payload.size() == sizeof offer) std::memcpy(&offer, payload.data(), sizeof offer);
  if (offer.count == 0 || offer.count > offer.numbers.size()) {
    ++port_.dropped_packets_;
    return hang_up(Ending::refusal);
  }
  if (envelope.first != peer_moves_ % 2U || envelope.second != port_.moves_ % 2U)
    return hang_up(Ending::move);
  if (rc_ == Rc::unused) start_connection();
  if (rc_ == Rc::unused) return hang_up(Ending::refusal);
  if (is_connecting()) connected_->peer_offer = offer;
}

bool PeerLink::advance_connection() {
  if (rc_ == Rc::unused || rc_ == Rc::hung_up) return true;
  if (is_connecting() && connection_->failed()) {
    attempt_.failed_here = connection_->fault() != nullptr;
    if (attempt_.failed_here) note_fault(connection_->fault(), connection_->fault_cause());
    hang_up(attempt_.failed_here ? Ending::fault : Ending::refusal);
  }
  if (rc_ < Rc::ready && life_ >= Life::leaving) hang_up(Ending::refusal);
  if (rc_ == Rc::stopping) return stop();
  if (rc_ != Rc::ready) {
    const bool done = shake_hands();
    if (rc_ != Rc::ready) return done;
  }
  Connected& rdma = *connected_;
  if (rdma.operations.active()) rdma.operations.advance(rdma_context());
  if (rdma.exposures.active()) rdma.exposures.advance(rdma_context());
  return !rdma.operations.active() && !rdma.exposures.active();
}

// RC QPs join each other. An XRC QP joins a target that the peer makes for it, so there each side
// first makes the peer's target, and joins its own QP once it knows its own target's number.
bool PeerLink::shake_hands() {
  Connected& own = *connected_;
  const RailAddress peer = peer_rail();
  if (rc_ == Rc::opening) {
    if (!connection_->open() || connection_->failed()) return false;
    send_control(Control::offer, port_.moves_ % 2, peer_moves_ % 2, bytes_of(connection_->offer()));
    attempt_.offered = true;
    rc_ = Rc::offered;
  }
  if (rc_ == Rc::offered) {
    if (!attempt_.peer_offered) return true;
    rc_ = Rc::joining;
    if (uses_xrc()) {
      own.adapter = &queues_->adapter();
      own.peer = address();
      own.location = peer.location;
      queues_->errands().start<&Connected::make_target>(own.errand, own, own.adapter->resolving());
    }
  }
  if (rc_ == Rc::joining) {
    if (uses_xrc() ? own.errand.busy() : !connection_->join(own.peer_offer, peer.location))
      return false;
    if (uses_xrc() && !own.target) hang_up(Ending::refusal);
    if (!is_connecting() || connection_->failed()) return false;
    send_control(Control::joined, own.target ? own.target->qp_num : 0);
    rc_ = Rc::joined;
  }
  if (!attempt_.peer_joined) return true;
  if (uses_xrc() && !connection_->join({1, 0, {attempt_.peer_target}}, peer.location)) return false;
  if (connection_->failed()) return false;
  rc_ = Rc::ready;
  connected_queue_ = &connection_->first();
  const bool shares_receives = peer.connections != Connections::rc_without_srq;
  channel_.use_connection(Capacity::of(std::min<int>(queues_->sizes().slot_bytes, peer.slot_bytes),
                                       peer.connection_receives,
                                       shares_receives ? port_.expected_peers_ : 1));
  return true;
}

void PeerLink::hang_up(Ending ending) {
  if (rc_ == Rc::unused && !attempt_.peer_offered) return;
  attempt_.ending = std::max(attempt_.ending, ending);
  if (rc_ >= Rc::stopping) return;
  if (connection_) {
    connection_->remove(
        *this, connected_->operations.has_requests() || connected_->exposures.has_requests());
  }
  rc_ = Rc::stopping;
  channel_.use_datagrams();
  schedule();
  port_.add_due(*this);
}

void PeerLink::take_hang_up(std::uint64_t ending) {
  if (rc_ == Rc::unused) return;
  attempt_.peer_hung_up = true;
  hang_up(static_cast<Ending>(std::min(ending, static_cast<std::uint64_t>(Ending::move))));
  // At once, since the next packet may be a new offer.
  if (rc_ == Rc::hung_up) end_attempt();
}

bool PeerLink::stop() {
  if (connection_ && !connection_->is_left()) return false;
  connection_.reset();
  if (connected_) {
    Connected& own = *connected_;
    if (own.errand.busy()) return false;
    if (own.target) {
      queues_->errands().start<&Connected::drop_target>(own.errand, own);
      return false;
    }
    if (!own.operations.wind_up() || !own.exposures.wind_up()) return false;
  }
  const bool peer_knows = (attempt_.offered || attempt_.peer_offered) && life_ < Life::leaving;
  if (peer_knows) send_control(Control::hang_up, static_cast<std::uint64_t>(attempt_.ending));
  rc_ = Rc::hung_up;
  if (!peer_knows || attempt_.peer_hung_up) end_attempt();
  return true;
}

void PeerLink::end_attempt() {
  const Attempt ended = std::exchange(attempt_, {});
  rc_ = Rc::unused;
  if (connected_) connected_->operations.fail_all();
  const Time now = coarse_now();
  if (ended.began != Time{} && now - ended.began >= proof_of_health) pause_ = {};
  switch (ended.ending) {
    case Ending::move:
      pause_ = {};
      packets_until_rc_ = 1;
      break;
    case Ending::eviction: pause_ = pause_after_eviction; break;
    case Ending::fault:
      pause_ = std::clamp(8 * pause_, first_pause, longest_pause_after_fault);
      break;
    default: pause_ = std::clamp(2 * pause_, first_pause, longest_pause_after_refusal);
  }
  next_attempt_ = now + pause_;

  // The peer's own reason to stop its QPs would explain the failure of these.
  if (!ended.failed_here || ended.ending != Ending::fault || life_ != Life::open ||
      !queues_->adapter().claim_connection_warning()) {
    return;
  }
  try {
    warn(fmt::format(
        "process {} has lost a connection on {} to process {} ({} failed: {}); such traffic goes "
        "on over UD, and connects again",
        static_cast<int>(process_of(port_.address_)), queues_->adapter().name(),
        static_cast<int>(process_of(address())), fault_, fault_cause_));
  } catch (const std::bad_alloc&) {
    return;
  }
}

}  // namespace mpix::net::verbs
