// An endpoint's link to one peer: a channel that starts on the UD QP, moves to an RC connection
// when both sides agree to one, and moves back if that fails.
//
// The two sides' own messages are packets in the channel, so they arrive once and in order.
#pragma once

#include <string>
#include <unordered_map>

#include "net/log.hpp"
#include "net/verbs/channel.hpp"
#include "net/verbs/connection.hpp"

namespace mpix::net::verbs {

class EndpointPort;

class PeerLink final : public Link, Channel::Ends {
 public:
  // Throws Failure.
  PeerLink(EndpointPort& port, Contact peer);

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Envelope& envelope) override;
  bool peer_gone() override { return life_ == Life::closed && !is_declining(); }
  std::optional<RemoteKey> expose(std::span<const std::byte> buffer) override;
  void withdraw(const RemoteKey& rkey) override;
  bool fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie) override;

  // The rest is for the port.
  Address address() const { return peer_->address; }
  std::uint64_t retransmissions() const { return channel_.retransmissions(); }

  bool receive(const Fragment& fragment);
  void complete_send(const SendQueue& queue, void* read, ibv_wc_status status);

  bool is_declining() const { return channel_.oldest_kept() != nullptr; }
  // Offers the declined packets again, and says whether any was taken.
  bool deliver_declined(Receiver& receiver);
  void discard_declined();

  // Sends what is due. False: out of send slots, so call again.
  bool flush();
  // False once the link needs no more ticks.
  bool tick(Time now);

  // Works towards the close, and says whether it is reached.
  bool drain();
  // Gives the peer up: after the timeout, or because the port has broken down.
  void lose();
  // Tells the receiver of the loss, and the user of what was dropped with it.
  void report_loss(Receiver& receiver);
  // Whether a new link could take its place. One that is due has yet to acknowledge the goodbye.
  bool is_dispensable() { return !in_due_list_ && (peer_gone() || is_fresh()); }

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
  enum class Rc : std::uint8_t {
    unused,
    offered,  // waits for the peer's offer, which may have crossed this side's
    joined,   // can receive; waits to hear that the peer can
    ready,
    never,
  };
  // Kinds of packet above the caller's.
  enum class Control : std::uint8_t { offer = first_control_kind, joined, hang_up, goodbye };

  bool transmit(Route route, const Header& header, std::span<const std::byte> payload) override;
  void accept(const Envelope& envelope, std::span<const std::byte> payload) override;

  bool is_fresh() const { return life_ == Life::open && !channel_.was_used(); }
  void schedule();
  std::byte* refuse();
  void inquire();
  template <class... Arguments>
  void note_fault(fmt::format_string<const Arguments&...> format, const Arguments&... arguments);
  void note_refusal(Route route, int error);
  void send_control(Control control, std::span<const std::byte> payload = {});
  void commit_control(Control control);
  void keep(const Envelope& envelope, std::span<const std::byte> payload);
  void take_control(Control control, std::span<const std::byte> payload);
  void take_offer(std::span<const std::byte> payload);
  bool offer_connection();
  bool can_read();
  void drop_connection();
  void hang_up();
  void close(Life life);

  EndpointPort& port_;
  Queues& queues_;
  Contact peer_;
  Destination destination_;
  std::uint32_t peer_key_;
  Channel channel_;
  Life life_ = Life::open;
  Rc rc_ = Rc::unused;
  bool in_due_list_ = false;  // of the port
  bool in_timed_list_ = false;
  bool signal_next_ = false;
  bool must_hang_up_ = false;  // acted on by flush(), outside the channel's calls
  bool timed_out_ = false;
  bool loss_unreported_ = false;
  std::uint64_t reported_drops_ = 0;
  Presence::Question question_;  // whether the peer has closed
  Time waited_at_question_{};
  std::uint64_t packets_ = 0;
  std::unique_ptr<Connection> connection_;
  std::unordered_map<std::uint64_t, Owned<ibv_mr>> exposed_;
  std::string first_fault_;
};

}  // namespace mpix::net::verbs
