// An endpoint's link to one peer: a channel that starts on the UD QP, moves to a connection when
// both sides agree to one, moves back if that ends, and follows either side to another rail.
//
// The two sides' own messages are packets in the channel, so they arrive once and in order.
#pragma once

#include <string>

#include "net/log.hpp"
#include "net/silence.hpp"
#include "net/verbs/channel.hpp"
#include "net/verbs/exposures.hpp"
#include "net/verbs/operations.hpp"
#include "net/verbs/path.hpp"

namespace mpix::net::verbs {

class EndpointPort;

class PeerLink final : public Link, Channel::Ends, Connection::User, ControlSender {
 public:
  PeerLink(EndpointPort& port, Contact peer);

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Envelope& envelope) override;
  std::size_t send_burst(const Envelope& envelope, std::span<const std::byte> data) override;
  bool peer_gone() override { return life_ == Life::closed && !is_declining(); }

  std::optional<RemoteKey> expose(std::span<const std::byte> buffer) override;
  void withdraw(const RemoteKey& rkey) override;
  bool is_withdrawn(const RemoteKey& rkey) const override;
  bool fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie) override;
  Started write(const WindowKey& window, std::uint64_t offset, std::span<const std::byte> from,
                Completion& cookie) override;
  Started read(const WindowKey& window, std::uint64_t offset, std::span<std::byte> into,
               Completion& cookie) override;
  Started flush(const WindowKey& window, Completion& cookie) override;

  // The rest is for the port.
  Address address() const { return peer_->address; }
  std::uint64_t retransmissions() const { return channel_.retransmissions(); }

  bool receive(const Fragment& fragment);
  void answer_search(const Header& header);
  // The endpoint has moved to its other rail.
  void follow_own_move();

  bool is_declining() const { return channel_.oldest_kept() != nullptr; }
  // Offers the declined packets again, and says whether any was taken.
  bool deliver_declined(Receiver& receiver);
  void discard_declined();

  // Does what is due. False: it waits for a send slot, an errand or memory, so call again.
  bool advance();
  // False once the link needs no more ticks.
  bool tick(Time now);

  // Works towards the close, and says whether it is reached.
  bool drain();
  // Gives the peer up: after the timeout, or because the port has broken down.
  void lose();
  // Tells the receiver of the loss, and the user of what was dropped with it.
  void report_loss(Receiver& receiver);
  // Whether a new link could take its place. One that is due has yet to acknowledge the goodbye.
  bool is_dispensable() {
    return !in_due_list_ && rc_ == Rc::unused && !paths_[0].busy() && !paths_[1].busy() &&
           (peer_gone() || is_fresh());
  }

 private:
  friend class Channel;
  friend class EndpointPort;

  enum class Life : std::uint8_t {
    open,
    draining,  // waits for its packets to be acknowledged
    leaving,   // has said goodbye
    closed,    // the peer has left or heard the goodbye; still answers probes
    lost,
  };
  // An attempt that either side has heard of ends with one hang-up from each, which says that its
  // QPs have stopped. Only then are operations reported as failed, or another attempt begun.
  enum class Rc : std::uint8_t {
    unused,
    opening,
    offered,  // waits for the peer's offer, which may have crossed this side's
    joining,
    joined,  // can receive; waits to hear that the peer can
    ready,
    stopping,
    hung_up,  // waits for the peer's hang-up
  };
  // Why an attempt ends. The higher of the two sides' reasons counts.
  enum class Ending : std::uint8_t { answer, fault, refusal, eviction, move };

  struct Attempt {
    bool offered = false;
    bool peer_offered = false;
    bool peer_joined = false;
    bool peer_hung_up = false;
    bool failed_here = false;
    Ending ending = Ending::answer;
    std::uint32_t peer_target = 0;  // for XRC
    Time began{};
  };
  // Made with the first connection, since most links of a large job never have one.
  struct Connected {
    explicit Connected(OperationLists& lists) : operations(lists) {}
    void make_target() { target = adapter->xrc_target(peer, location, peer_offer); }
    void drop_target() { target.reset(); }

    Exposures exposures;
    Operations operations;
    ConnectRequest peer_offer;
    // The rest is for XRC.
    Errand errand;
    Adapter* adapter = nullptr;
    Address peer{};
    Location location;
    std::shared_ptr<ibv_qp> target;
  };

  // peer_link.cpp
  bool transmit(Route route, const Header& header, std::span<const std::byte> payload) override;
  void accept(const Envelope& envelope, std::span<const std::byte> payload) override;
  void send_control(Control control, std::uint64_t first = 0, std::uint64_t second = 0,
                    std::span<const std::byte> payload = {}) override;
  void take_control(const Envelope& envelope, std::span<const std::byte> payload);
  void commit_control(const Envelope& envelope);
  void keep(const Envelope& envelope, std::span<const std::byte> payload);
  void schedule();
  std::byte* refuse();
  bool find_path();
  void note_fault(const char* what, const char* why);
  RailAddress peer_rail() const { return address_of(*peer_).rails[peer_moves_ % 2]; }
  Capacity datagram_capacity() const;
  void follow_peer(std::uint8_t moves);
  void reroute();
  bool search();

  // peer_link_connection.cpp
  void connection_failed() override;
  bool is_connecting() const { return rc_ > Rc::unused && rc_ <= Rc::ready; }
  bool uses_xrc() const { return queues_->sizes().connections == Connections::xrc; }
  void consider_connection();
  bool want_connection();
  void start_connection();
  void take_offer(const Envelope& envelope, std::span<const std::byte> payload);
  void take_hang_up(std::uint64_t ending);
  bool advance_connection();
  bool shake_hands();
  void hang_up(Ending ending);
  bool stop();
  void end_attempt();

  // peer_link_rdma.cpp
  RdmaContext rdma_context();
  bool is_large(std::size_t bytes) const;
  bool opens(const WindowKey& window) const;
  Started access(Operation::Kind kind, const WindowKey& window, std::uint64_t offset,
                 std::span<std::byte> local, Completion& cookie);

  // peer_link_timers.cpp
  bool is_fresh() const { return life_ == Life::open && !channel_.was_used(); }
  void close(Life life);

  EndpointPort& port_;
  Queues* queues_;  // of the endpoint's present rail
  Contact peer_;
  std::uint32_t peer_key_;
  std::uint8_t peer_moves_ = 0;
  Life life_ = Life::open;
  Rc rc_ = Rc::unused;
  bool in_due_list_ = false;  // of the port
  bool in_timed_list_ = false;
  bool signal_next_ = false;
  bool chains_ = false;  // its sends wait for one doorbell
  bool can_read_ = false;
  SendQueue* connected_queue_ = nullptr;
  Destination destination_;  // its handle is null until the path is found
  Channel channel_;

  bool search_due_ = false;
  bool timed_out_ = false;
  bool loss_unreported_ = false;
  bool wants_slot_ = false;  // has lately found all connections taken
  std::uint32_t packets_until_rc_;
  std::uint32_t rdma_traffic_ = 0;  // in packets' worth
  std::uint32_t sampled_traffic_ = 0;
  std::uint32_t recent_traffic_ = 0;
  Attempt attempt_;
  Time pause_{};
  Time next_attempt_{};
  Time next_search_{};
  std::shared_ptr<Connection> connection_;
  std::unique_ptr<Connected> connected_;
  std::array<Path, 2> paths_;  // to each of the peer's rails
  std::uint64_t reported_drops_ = 0;
  Inquiry inquiry_;
  const char* fault_ = nullptr;  // the latest call that failed, and why
  const char* fault_cause_ = nullptr;
};

}  // namespace mpix::net::verbs
