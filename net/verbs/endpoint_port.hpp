// An endpoint's verbs port: polls its CQ, hands arrivals to its links, and runs their timers.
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
  // Throws Failure.
  EndpointPort(Adapter& adapter, const Options& options, const PortRequest& request, Keys keys);
  ~EndpointPort() override;

  void describe(net::Card& card) const override { set_address(card, port_address_); }
  void expect_peers(int count) override { packets_before_rc_ = packets_before_rc(mode_, count); }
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

  PeerLink& link_to(const Contact& peer);
  PeerLink* link_from(Address sender);
  void take(const ibv_wc& entry);
  void take_failure(const ibv_wc& entry, bool sent);
  void tick(bool cq_is_empty);
  void flush_due();
  bool deliver_declined();
  bool tell_receiver();
  bool report_losses();
  // Both texts are static, so that this needs no memory.
  void break_down(const char* what, const char* why = nullptr);
  std::string describe_breakdown() const;

  void add_timed(PeerLink& link);
  void add_due(PeerLink& link);
  void add_declining(PeerLink& link);
  void note_loss(PeerLink& link);

  Address address_;
  Presence* presence_;
  Time timeout_;
  Mode mode_;
  std::uint64_t packets_before_rc_ = 1;
  PortAddress port_address_;

  // These three are all that other threads see.
  Alarm alarm_;
  std::atomic<bool> polled_since_arming_{false};
  std::atomic<bool> has_timers_{false};

  Queues queues_;
  PacketPool pool_;
  Receiver* receiver_ = nullptr;  // during a poll
  PeerLink* last_sender_ = nullptr;
  int polls_until_clock_ = 1;
  Time last_tick_{};
  // These three have room for every link, so that adding one needs no memory.
  std::vector<PeerLink*> due_;        // have something to send
  std::vector<PeerLink*> timed_;      // await or owe an acknowledgement
  std::vector<PeerLink*> declining_;  // keep packets that the receiver has declined
  std::list<Fetch> ended_fetches_;
  bool has_losses_ = false;     // that the receiver has yet to hear of
  bool lacked_memory_ = false;  // for an arrival, which the poll has yet to say
  bool has_news_ = false;       // either of those, or declined packets: one test for each poll
  const char* datagram_fault_ = nullptr;  // the UD QP's first failed completion
  const char* breakdown_ = nullptr;       // why the port can do nothing more
  const char* breakdown_cause_ = nullptr;
  std::uint64_t dropped_packets_ = 0;
  std::uint64_t past_retransmissions_ = 0;       // of forgotten links
  std::unordered_map<Address, PeerLink> links_;  // last, since they use the rest as they go
};

}  // namespace mpix::net::verbs
