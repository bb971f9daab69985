// The steps in the life of a connection's QPs.
#include "net/verbs/connection.hpp"

#include <algorithm>
#include <cstring>

namespace mpix::net::verbs {

Connection::Connection(Queues& queues, std::uint32_t first_psn) : queues_(queues) {
  users_.reserve(1);
  qps_ = queues.reserve_connected();
  for (SendQueue& queue : qps_) queue.connection = this;
  offer_.first_psn = first_psn;
  queues.errands().start<&Connection::make_qps>(errand_, *this);
}

Connection::~Connection() {
  if (state_ != State::stopping) stop_qps();
  queues_.retire(qps_);
}

void Connection::make_qps() try {
  for (SendQueue& queue : qps_) {
    queues_.open_connected(queue);
    offer_.numbers[offer_.count++] = queue.qp->qp_num;
  }
} catch (const std::exception&) {
  return;  // fewer QPs still make a connection
}

bool Connection::open() {
  if (state_ != State::opening) return true;
  if (errand_.busy()) return false;
  state_ = State::open;
  if (offer_.count == 0 || first().own->receives.post() != 0) fail(nullptr, nullptr);
  return true;
}

void Connection::connect_qps() {
  auto queue = qps_.begin();
  for (std::size_t i = 0; i < stripes_ && error_ == 0; ++i, ++queue) {
    error_ = queues_.adapter().connect(*queue->qp, offer_.first_psn, peer_, peer_offer_.numbers[i],
                                       peer_offer_.first_psn);
  }
}

bool Connection::join(const ConnectRequest& peer_offer, const Location& peer) {
  if (state_ == State::open) {
    state_ = State::joining;
    peer_offer_ = peer_offer;
    peer_ = peer;
    stripes_ = std::min(offer_.count, peer_offer.count);
    read_depth_ = queues_.adapter().read_depth_to(peer);
    queues_.errands().start<&Connection::connect_qps>(errand_, *this,
                                                      queues_.adapter().resolving());
  }
  if (errand_.busy()) return false;
  if (state_ == State::joining) state_ = State::joined;
  if (error_ != 0) fail("ibv_modify_qp", std::strerror(error_));
  // The XRC target that an earlier link joined has been destroyed since.
  if (peer_offer.numbers != peer_offer_.numbers) fail(nullptr, nullptr);
  return true;
}

void Connection::fail(const char* what, const char* why) {
  if (std::exchange(failed_, true)) return;
  fault_ = what;
  fault_cause_ = why;
  for (SendQueue& queue : qps_) queue.connection = nullptr;
  for (User* user : users_) user->connection_failed();
}

void Connection::remove(User& user, bool has_requests) {
  std::erase(users_, &user);
  if (users_.empty() || has_requests) fail(nullptr, nullptr);
}

void Connection::stop_qps() {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  for (const SendQueue& queue : qps_) {
    if (queue.qp) ibv_modify_qp(queue.qp.get(), &attributes, IBV_QP_STATE);
  }
}

bool Connection::is_left() {
  if (!failed_) return true;
  if (errand_.busy()) return false;
  if (std::exchange(state_, State::stopping) == State::stopping) return true;
  queues_.errands().start<&Connection::stop_qps>(errand_, *this);
  return false;
}

SendQueue* Connection::for_read(bool striped) {
  SendQueue& queue = striped ? *std::next(qps_.begin(), static_cast<int>(next_stripe_)) : first();
  if (queue.reads >= read_depth_ || queues_.next_buffer(queue) == nullptr) return nullptr;
  if (striped) next_stripe_ = (next_stripe_ + 1) % stripes_;
  ++queue.reads;
  return &queue;
}

}  // namespace mpix::net::verbs
