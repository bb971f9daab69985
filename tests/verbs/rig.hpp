// Endpoints that talk through the transport's own interface, driven by one thread with no MPI.
// Every packet's size and contents follow from its number, so each arrival checks itself.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <set>

#include "net/verbs/port_address.hpp"
#include "net/verbs/transport.hpp"
#include "threads/doorbell.hpp"

namespace mpix::net::verbs {

inline constexpr std::uint64_t ordinary_memlock = 8 << 20;

struct Node final : Receiver {
  bool deliver(Address from, const Envelope& envelope, std::span<const std::byte> payload) override;
  void fetched(void* cookie, bool succeeded) override;
  void lost(Address peer, const std::string& reason) override;

  Link& link(const Node& peer) const { return port->link(peer.card); }
  PortReport report() const;
  // Its QPs but for the UD ones: those that it holds, and that it ever opened.
  std::uint64_t connected_qps() const { return report().queue_pairs - rails(); }
  std::uint64_t connected_qps_opened() const { return report().queue_pairs_opened - rails(); }
  int rails() const { return address_of(*card).rails[1].exists() ? 2 : 1; }

  // Sends the next packet, of that size or of one that its number picks. False: no room.
  bool try_send(const Node& peer, std::optional<std::size_t> bytes = {});
  int received_from(const Node& peer) { return received[peer.card->address]; }

  threads::Doorbell doorbell;
  std::unique_ptr<Port> port;
  Contact card;
  bool stopped = false;        // nobody polls it
  std::set<Address> declines;  // the peers whose packets it does not take
  std::map<Address, int> sent;
  std::map<Address, int> received;
  std::map<void*, bool> fetches;
  std::string losses;
};

// Collects the ends of one-sided operations.
struct Ends final : Completion {
  void complete(bool succeeded) noexcept override { ++(succeeded ? successes : failures); }
  int count() const { return successes + failures; }

  int successes = 0;
  int failures = 0;
};

// Just above the copy limit.
inline constexpr std::size_t large_bytes = 300'000;

class Rig {
 public:
  explicit Rig(const Options& options, int count = 2, std::uint64_t memlock = unlimited_memlock,
               int remote_peers = 1);

  // On a transport whose packets arrive only when it is served.
  Rig(net::Transport& served, int count);

  Node& add(int remote_peers = 1);
  Node& operator[](int index) { return nodes_[index]; }
  Transport& transport() { return *transport_; }

  // Whether this thread is doing the work that an endpoint does without its lock.
  static inline thread_local bool works_unlocked = false;

  // Polls all nodes until the condition holds. Throws if that takes a minute.
  void until(const std::function<bool()>& condition);
  void pass(std::chrono::milliseconds time);

  // Returns when all have arrived.
  void send(Node& from, Node& to, int packets, std::optional<std::size_t> bytes = {});
  // Sends until there has been no room for a while, and returns how many it sent. Throws if that
  // takes more than a few megabytes.
  int fill(Node& from, Node& to, std::size_t bytes);
  void all_to_all(int packets);

  // Makes transfers until the two have a connection that is ready.
  void connect(Node& from, Node& to);

  // Whether `to` got the bytes by RDMA. `meanwhile` is called between the polls.
  bool transfer(
      Node& from, Node& to, std::size_t bytes, const std::function<void()>& meanwhile = [] {});
  bool transfer(
      Node& from, Node& to, std::span<const std::byte> source, std::span<std::byte> target,
      const std::function<void()>& meanwhile = [] {});

  // Drains the port and destroys it.
  void close(Node& node);

 private:
  std::unique_ptr<Transport> transport_;
  net::Transport* served_ = nullptr;
  std::deque<Node> nodes_;
};

Options in_mode(Mode mode);

// Bytes that follow from the number. They are valid until the next call.
std::span<const std::byte> pattern(std::size_t number, std::size_t bytes);

// Runs the test on each kind of rig that its program has. Each program defines it.
void on_each_rig(int count, const std::function<void(Rig&)>& test);

}  // namespace mpix::net::verbs
