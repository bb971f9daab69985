// An endpoint's ofi port: polls its CQ, hands arrivals to its links, and runs their timers.
#pragma once

#include "net/ofi/alarms.hpp"
#include "net/ofi/batcher.hpp"
#include "net/ofi/descriptors.hpp"
#include "net/ofi/peer_link.hpp"
#include "net/ofi/providers.hpp"

namespace mpix::net::ofi {

// What a port has from its transport, which outlives it.
struct Surroundings {
  const Job& job;
  const Provider& provider;
  Alarms& alarms;
  DescriptorBudget& descriptors;
};

class EndpointPort final : public Port {
 public:
  // `device` is an index into the provider's domains. Throws Failure.
  EndpointPort(const Surroundings& surroundings, int device, const PortRequest& request);
  ~EndpointPort() override;

  bool can_sleep() const { return alarm_.has_value(); }

  void describe(Card& card) const override { set_address(card, port_address_); }
  std::string probe(std::span<const Card> cards, bool send) override;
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

  // A share of the process's descriptors, which is taken before the domain opens.
  struct Allowance {
    Allowance(DescriptorBudget* budget, int count) : budget(budget) { add(count); }
    ~Allowance() { add(-taken); }
    Allowance(const Allowance&) = delete;
    Allowance& operator=(const Allowance&) = delete;
    void add(int count) {
      if (budget != nullptr) budget->take(count);
      taken += count;
    }

    DescriptorBudget* budget;  // null for a provider without sockets
    int taken = 0;
  };
  // A port that exchanges probes with this one at creation.
  struct Neighbour {
    Address address{};
    fi_addr_t destination = FI_ADDR_NOTAVAIL;
    bool sent = false;
    bool heard = false;
  };

  // endpoint_port.cpp
  const char* provider() const { return domain_->info().fabric_attr->prov_name; }
  Region register_users(std::span<const std::byte> memory, std::uint64_t access);
  PeerLink& link_to(Address peer, const Name& name);
  bool read_completions();
  void take_arrivals(Receiver& receiver);
  void take_records(Frame& frame, Receiver& receiver);
  bool take(const Record& record, Receiver& receiver);
  void repost();
  bool advance_busy(Receiver& receiver);
  void tick();
  void add_busy(PeerLink& link);
  void add_timed(PeerLink& link);
  void set_next_tick(Time time) { next_tick_.store(time, std::memory_order_relaxed); }
  // A provider cannot end one peer's RMA, so the whole domain is closed.
  void stop_rma();
  void break_down(const char* what, const char* why);
  std::string describe_breakdown() const;

  // endpoint_port_probes.cpp
  Neighbour& neighbour(Address address, const Name& name);
  void send_probe(Neighbour& to);

  Address address_;
  std::uint64_t job_;
  Presence* presence_;
  Time timeout_;
  std::size_t copy_limit_;
  bool greets_;
  Allowance descriptors_;
  std::shared_ptr<Domain> domain_;  // a window's registration shares it
  PortAddress port_address_;

  // Other threads see only these, and the alarm.
  std::atomic<bool> is_settled_{false};  // the last poll left nothing to do
  std::atomic<bool> may_wait_{false};    // the provider agreed at the last rest
  std::atomic<bool> is_broken_{false};
  std::atomic<Time> next_tick_{};
  std::atomic<std::uint64_t> registrations_{0};

  std::unique_ptr<std::byte[]> discarded_;  // takes the packets for a link that has ended
  std::optional<Alarm> alarm_;
  Batcher batcher_;
  Frames frames_;
  PeerLink* last_sender_ = nullptr;
  int polls_until_clock_ = 1;
  Time last_tick_;
  Time next_keep_alive_;
  // These two have room for every link, so that adding one needs no memory.
  std::vector<PeerLink*> busy_;   // have something to do in each poll
  std::vector<PeerLink*> timed_;  // await something of their peers
  std::list<Operation> spare_operations_;
  const char* fault_ = nullptr;  // what broke the port, and why
  const char* fault_cause_ = nullptr;
  std::uint64_t dropped_packets_ = 0;
  std::optional<std::vector<Neighbour>> neighbours_;
  const char* probe_fault_ = nullptr;
  std::unordered_map<Address, PeerLink> links_;  // last, since they use the rest as they go
};

}  // namespace mpix::net::ofi
