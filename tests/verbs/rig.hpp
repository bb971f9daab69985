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

class Rig {
 public:
  explicit Rig(const Options& options, int count = 2, std::uint64_t memlock = unlimited_memlock,
               int remote_peers = 1);

  // On a transport whose packets arrive only when it is served.
  Rig(net::Transport& served, int count);

  Node& add(int remote_peers = 1);
  Node& operator[](int index) { return nodes_[index]; }
  Transport& transport() { return *transport_; }

  // Polls all nodes until the condition holds. Throws if that takes a minute.
  void until(const std::function<bool()>& condition);
  void pass(std::chrono::milliseconds time);

  // Returns when all have arrived.
  void send(Node& from, Node& to, int packets, std::optional<std::size_t> bytes = {});
  // Sends until there has been no room for a while, and returns how many it sent. Throws if that
  // takes more than a few megabytes.
  int fill(Node& from, Node& to, std::size_t bytes);
  void all_to_all(int packets);

  // Whether `to` got the bytes by RDMA.
  bool transfer(Node& from, Node& to, std::size_t bytes);

  // Drains the port and destroys it.
  void close(Node& node);

 private:
  std::unique_ptr<Transport> transport_;
  net::Transport* served_ = nullptr;
  std::deque<Node> nodes_;
};

Options in_mode(Mode mode);

// Runs the test on each kind of rig that its program has. Each program defines it.
void on_each_rig(int count, const std::function<void(Rig&)>& test);

}  // namespace mpix::net::verbs
