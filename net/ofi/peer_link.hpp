// An endpoint's link to one peer. The provider makes its messages reliable, so nothing is kept to
// be sent again. The link adds what the provider does not know:
//
// - Credit, so that a receiver which declines keeps a bounded amount and stops only this sender.
// - A count of what has arrived, so that a closing endpoint knows when it may go, and a peer that
//   has died is noticed. It rides on every message, and a sender that waits asks for a status.
// - Over TCP, a greeting that is repeated until it is answered, before anything else is sent. When
//   two endpoints connect to each other at once, libfabric 1.17 may drop the connection that it
//   has just made, with what was sent on it. One that has carried a round trip stays.
#pragma once

#include "net/ofi/frames.hpp"
#include "net/silence.hpp"

namespace mpix::net::ofi {

class EndpointPort;

// A fetch, or a one-sided call. It moves in pieces, each with a frame for its context.
struct Operation {
  enum class Kind : std::uint8_t { fetch, read, write, flush };

  bool is_posted() const { return failed || posted == local.size(); }

  Kind kind{};
  bool failed = false;
  bool is_staged = false;  // its data passes through the frame, which is registered already
  int in_flight = 0;
  void* cookie = nullptr;  // a Completion, unless it is a fetch
  std::span<std::byte> local;
  RemoteKey remote;
  std::size_t posted = 0;
  Region region;
};

class PeerLink final : public Link {
 public:
  PeerLink(EndpointPort& port, Address peer, const Name& name);
  ~PeerLink() override;

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Envelope& envelope) override;
  bool peer_gone() override { return life_ == Life::closed && kept_.empty(); }

  std::optional<RemoteKey> expose(std::span<const std::byte> buffer) override;
  void withdraw(const RemoteKey& rkey) override;
  bool fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie) override;
  Started write(const WindowKey& window, std::uint64_t offset, std::span<const std::byte> from,
                Completion& cookie) override;
  Started read(const WindowKey& window, std::uint64_t offset, std::span<std::byte> into,
               Completion& cookie) override;
  Started flush(const WindowKey& window, Completion& cookie) override;

  // The rest is for the port.
  Address address() const { return peer_; }

  // False if the record contradicts what is known. After std::bad_alloc it may be offered again.
  bool receive(const Record& record, Receiver& receiver);
  void complete(Frame& frame, int error);
  void post_unsent();

  // Does what is due, and says whether the receiver has heard of anything.
  bool advance(Receiver& receiver);
  bool has_work() const;
  // Call every few milliseconds while the link waits.
  void tick(Time elapsed);
  // Call at long intervals. A provider finds that a peer has died only when it sends there.
  void keep_alive();

  // Works towards the close, and says whether it is reached.
  bool drain();
  // The domain has closed, so no completion will come.
  void abandon();
  // Has the receiver hear of a loss again.
  void repeat_loss();
  bool is_dispensable();

 private:
  friend class EndpointPort;

  enum class Life : std::uint8_t {
    open,
    draining,  // waits for its packets to be acknowledged
    leaving,   // has said goodbye
    closed,    // the peer has left or heard the goodbye
    lost,
  };
  // A packet that has come early, or that the receiver has declined.
  struct Kept {
    std::uint32_t sequence = 0;
    Envelope envelope;
    std::vector<std::byte> payload;
  };

  // Counters start just below their wrap-around, so that every job crosses it.
  static constexpr std::uint32_t first_number = 0xffffff80;
  static std::int32_t distance(std::uint32_t earlier, std::uint32_t later) {
    return static_cast<std::int32_t>(later - earlier);
  }

  // peer_link.cpp
  bool find_destination();
  void send_greeting(std::uint8_t flags);
  void take_greeting(const Header& header);
  bool may_post();
  Frame* spare_frame();
  Frame* unfilled_frame(std::size_t payload_bytes);
  void add_record(Header header);
  void send_status();
  bool post(Frame& frame);
  bool take_counts(const Header& header);
  bool take_packet(const Record& record, Receiver& receiver);
  void consume(std::size_t bytes);
  bool has_deliverable() const {
    return !kept_.empty() && distance(kept_.front().sequence, expected_) > 0;
  }
  bool deliver_kept(Receiver& receiver);
  void schedule();

  // peer_link_rma.cpp
  bool allows_rma() const;
  void add_operation(Operation::Kind kind, const RemoteKey& remote, std::span<std::byte> local,
                     void* cookie);
  Started access(Operation::Kind kind, const WindowKey& window, std::uint64_t offset,
                 std::span<std::byte> local, Completion& cookie);
  bool post_piece(Operation& operation);
  void post_operations();
  void complete_piece(Frame& frame, int error);
  bool end_operations(Receiver& receiver);

  // peer_link_timers.cpp
  bool all_acknowledged() const { return acknowledged_ == next_sequence_; }
  bool was_used() const { return destination_ != FI_ADDR_NOTAVAIL || heard_; }
  bool waits() const;
  void note_fault(const char* call, ssize_t error);
  void close(Life life);
  void lose();
  void report_loss(Receiver& receiver);

  EndpointPort& port_;
  Address peer_;
  fi_addr_t destination_ = FI_ADDR_NOTAVAIL;  // found at the first send
  Life life_ = Life::open;
  bool in_busy_list_ = false;  // of the port
  bool in_timed_list_ = false;

  std::uint32_t next_sequence_ = first_number;
  std::uint32_t acknowledged_ = first_number;
  std::uint32_t sent_cost_ = first_number;
  std::uint32_t peer_consumed_ = first_number;
  std::size_t reserved_bytes_ = 0;
  int frames_held_ = 0;      // unsent or posted
  std::list<Frame> unsent_;  // a batch; or the provider had no room, or is still connecting
  bool is_known_ = false;    // the peer has a link, and so needs this endpoint's name no more
  bool is_welcome_;
  bool hello_due_ = true;
  Time waited_at_hello_{};
  bool ping_due_ = false;
  bool sent_lately_ = false;  // since keep_alive()

  std::uint32_t expected_ = first_number;
  std::uint32_t consumed_ = first_number;
  std::uint32_t reported_consumed_ = first_number;
  std::list<Kept> kept_;  // in order
  bool heard_ = false;
  bool status_due_ = false;

  std::list<Operation> operations_;
  std::size_t bytes_in_flight_ = 0;
  int pieces_in_flight_ = 0;
  std::unordered_multimap<std::uint64_t, Region> exposed_;  // by key

  bool is_newly_timed_ = false;
  bool progressed_ = false;  // since the last tick
  bool ticked_ = false;      // since the last advance
  bool timed_out_ = false;
  bool loss_unreported_ = false;
  Time waited_{};
  Time next_ping_{};
  Inquiry inquiry_;
  std::uint64_t dropped_ = 0;
  const char* fault_ = nullptr;  // the call that failed, and why
  const char* fault_cause_ = nullptr;
  Name name_;
};

}  // namespace mpix::net::ofi
