// An endpoint's verbs port: polls its CQ, hands arrivals to its links, and runs their timers.
//
// It has a home rail and, with several adapters, a standby. It sends on one of them, and moves to
// the other when that one fails. What arrives is taken on both.
#pragma once

#include <unordered_map>

#include "net/verbs/peer_link.hpp"
#include "net/verbs/port_address.hpp"

namespace mpix::net::verbs {

// The keys that a packet must carry to be taken.
struct Keys {
  std::uint32_t queue_key = 0;  // checked by the device
  std::uint32_t key = 0;        // checked by decode()
};

class EndpointPort final : public Port {
 public:
  // Throws Failure. The standby's adapter may be null.
  EndpointPort(Adapter& home, Adapter* standby, const Options& options, const PortRequest& request,
               Keys keys);
  ~EndpointPort() override;

  void describe(net::Card& card) const override { set_address(card, port_address_); }
  std::string probe(std::span<const net::Card> cards, bool send) override;
  void expect_peers(int count) override;
  std::unique_ptr<Registration> register_window(std::span<std::byte> memory) override;
  Link& link(const Contact& peer) override;
  std::unordered_set<Address> linked() const override { return addresses_in(links_); }
  bool forget(Address peer) override;
  bool poll(Receiver& receiver) override;
  void rest() override;
  bool needs_poll() const override;
  bool drain() override;
  void report(PortReport& report) const override;

 private:
  // A link is part of its port.
  friend class PeerLink;

  static constexpr int entries_per_poll = 16;

  // A port that exchanges probes with this one at creation.
  struct Neighbour {
    Address address{};
    PortAddress port;
    Path path;
    bool due = false;
    bool heard = false;
  };

  // endpoint_port.cpp
  bool work() override { return errands_.run_one(); }
  PeerLink& link_to(const Contact& peer);
  PeerLink* link_from(Address sender);
  int poll_rail(Queues& rail);
  void take(Queues& rail, const ibv_wc& entry);
  void take_send(Queues& rail, const ibv_wc& entry);
  bool tick(bool cq_is_empty);
  void advance_due();
  bool deliver_declined();
  bool tell_receiver();
  bool report_losses();
  void add_timed(PeerLink& link);
  void add_due(PeerLink& link);
  void add_declining(PeerLink& link);
  void note_loss(PeerLink& link);

  // endpoint_port_rails.cpp
  Queues& idle_rail() { return *rails_[1 - moves_ % 2]; }
  bool poll_idle_rail();
  std::uint32_t adapter_changes() const;
  bool rails_need_tending() const;
  void tend_rails(Time now);
  bool may_come_home(Time now);
  void move();
  std::string describe_breakdown() const;

  // endpoint_port_probes.cpp
  void choose_neighbours(std::span<const net::Card> cards);
  // False: no room now, or the path is being found.
  bool send_probe(Probe probe, Queues& from, Path& path, const PortAddress& to, int rail);
  void take_probe(const Header& header);

  // endpoint_port_slots.cpp
  // A new connection, or for XRC one to share. Null if all slots are taken.
  std::shared_ptr<Connection> connection_for(PeerLink& link);
  void reclaim_slots();

  Address address_;
  Presence* presence_;
  Time timeout_;
  Mode mode_;
  std::size_t copy_limit_;
  int expected_peers_ = 1;
  PortAddress port_address_;

  // Other threads see only these, the errands, and whether the rails are armed.
  std::atomic<bool> polled_since_arming_{false};
  std::atomic<bool> has_timers_{false};
  std::atomic<bool> idle_rail_unread_{false};
  std::atomic<std::uint32_t> seen_changes_{0};
  std::atomic<std::uint64_t> registrations_{0};

  Errands errands_;
  std::array<std::unique_ptr<Queues>, 2> rails_;
  Queues* active_ = nullptr;
  std::uint8_t moves_ = 0;
  PacketPool pool_;
  Lender lender_;
  Receiver* receiver_ = nullptr;  // during a poll
  PeerLink* last_sender_ = nullptr;
  int polls_until_clock_ = 1;
  Time last_tick_{};
  // These three have room for every link, so that adding one needs no memory.
  std::vector<PeerLink*> due_;        // have something to do in each poll
  std::vector<PeerLink*> timed_;      // await or owe an acknowledgement
  std::vector<PeerLink*> declining_;  // keep packets that the receiver has declined
  OperationLists operations_;
  bool has_losses_ = false;     // that the receiver has yet to hear of
  bool lacked_memory_ = false;  // for an arrival, which the poll has yet to say
  bool has_news_ = false;       // either of those, or declined packets: one test for each poll
  bool broken_down_ = false;    // no rail is left
  std::uint64_t dropped_packets_ = 0;
  std::uint64_t past_retransmissions_ = 0;  // of forgotten links
  std::uint64_t failovers_ = 0;

  Path way_home_;
  Time next_homecoming_{};
  int homecomings_ = 0;  // probes that have arrived since the home rail was last unfit
  Time next_reclaim_{};
  std::optional<std::list<Neighbour>> neighbours_;
  std::map<std::pair<Process, Location::Id>, std::weak_ptr<Connection>> xrc_connections_;
  std::unordered_map<Address, PeerLink> links_;  // last, since they use the rest as they go
};

}  // namespace mpix::net::verbs
