// The connected QPs on which an endpoint sends to a peer. With RC they serve one link: packets and
// writes use the first QP, and reads are striped over all. With XRC there is one QP, which all
// links to that peer's process and adapter share.
//
// Errands open, join and stop the QPs. While one is busy, the links look again in each poll.
#pragma once

#include "net/verbs/queues.hpp"

namespace mpix::net::verbs {

class Connection {
 public:
  class User {
   public:
    // Called in the middle of a poll or a send, so it only takes note.
    virtual void connection_failed() = 0;

   protected:
    ~User() = default;
  };

  // Starts to open the QPs.
  Connection(Queues& queues, std::uint32_t first_psn);
  // Blocks unless it is stopped, which only the port's destruction may leave undone.
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  void add(User& user) { users_.push_back(&user); }
  // The QPs are stopped if it was the last user, or if it has RDMA requests in flight.
  void remove(User& user, bool has_requests);
  // Whether a user that was removed may let go: nothing of its own can move any more.
  bool is_left();

  // These two say whether their step has ended, well or not.
  bool open();
  // Takes the QPs to RTS. Send only when the peer can receive.
  bool join(const ConnectRequest& peer_offer, const Location& peer);
  ConnectRequest offer() const { return offer_; }

  // Both texts are static.
  void fail(const char* what, const char* why);
  bool failed() const { return failed_; }
  // Null if it was only given up.
  const char* fault() const { return fault_; }
  const char* fault_cause() const { return fault_cause_; }

  Queues& queues() const { return queues_; }
  SendQueue& first() { return qps_.front(); }
  std::size_t stripes() const { return stripes_; }
  // The next QP in turn for a read, or the first one. Null if it has no room for one.
  SendQueue* for_read(bool striped);

 private:
  enum class State : std::uint8_t { opening, open, joining, joined, stopping };

  void make_qps();
  void connect_qps();
  void stop_qps();

  Queues& queues_;
  std::list<SendQueue> qps_;
  State state_ = State::opening;
  bool failed_ = false;
  const char* fault_ = nullptr;
  const char* fault_cause_ = nullptr;
  std::vector<User*> users_;
  std::size_t stripes_ = 0;  // the QPs that both sides have
  std::size_t next_stripe_ = 0;
  int read_depth_ = 0;

  Errand errand_;
  ConnectRequest offer_;
  ConnectRequest peer_offer_;
  Location peer_;
  int error_ = 0;
};

}  // namespace mpix::net::verbs
