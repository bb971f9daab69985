// The RC QPs between an endpoint and one peer, and the RDMA reads that run over them. Packets use
// the first QP; reads are striped over all.
#pragma once

#include <array>
#include <list>

#include "net/verbs/port_address.hpp"
#include "net/verbs/queues.hpp"

namespace mpix::net::verbs {

// What one side tells the other about its QPs.
struct ConnectRequest {
  std::uint32_t count = 0;
  std::uint32_t first_psn = 0;
  std::array<std::uint32_t, Options::most_qps_per_peer> numbers{};
};

struct Fetch {
  Owned<ibv_mr> region;
  RemoteKey rkey;
  std::span<std::byte> into;
  void* cookie = nullptr;
  std::size_t posted_bytes = 0;
  int reads = 0;
  bool succeeded = false;
};

class Connection {
 public:
  // Makes the QPs, or throws Failure. Fetches move to `ended` when they end.
  Connection(Queues& queues, PeerLink& link, std::uint32_t first_psn, std::list<Fetch>& ended);
  // Stops the QPs, and fails the fetches that are left.
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  ConnectRequest offer() const;
  // Takes the QPs to RTS. Send only when the peer has done the same. Throws Failure.
  void join(const ConnectRequest& offer, const Location& peer);

  SendQueue& packets() { return *stripes_.front().queue; }

  // False if the buffer cannot be registered.
  bool add_fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie);
  bool has_reads_to_post() const { return unposted_ != fetches_.end(); }
  // Posts as many as there is room for. Returns an errno value.
  int post_reads();
  void complete_read(const SendQueue& queue, void* fetch);

 private:
  struct Stripe {
    std::unique_ptr<SendQueue> queue;
    int reads = 0;
  };

  void keep_stripes(std::size_t count);
  void end(std::list<Fetch>::iterator fetch, bool succeeded);

  Queues& queues_;
  std::list<Fetch>& ended_;
  std::uint32_t first_psn_;
  std::vector<Stripe> stripes_;
  std::size_t next_stripe_ = 0;
  int read_depth_ = 0;
  std::list<Fetch> fetches_;
  std::list<Fetch>::iterator unposted_ = fetches_.end();  // the first with reads still to post
};

}  // namespace mpix::net::verbs
