// The objects that use an endpoint, such as communicators, and their reference counts.
#pragma once

#include <atomic>
#include <list>
#include <unordered_set>

#include "net/card.hpp"

namespace mpix::core {

// The part of a communicator that its endpoint knows. It is deleted, under the endpoint's lock,
// when its handle and its last request have gone.
class Client {
 public:
  virtual ~Client() = default;
  // Whether a receive from `source`, which may be the wildcard, could be waiting for that peer.
  virtual bool awaits(int source, net::Address peer) const = 0;
  // Removes from the set all endpoints that it may talk to.
  virtual void strike_peers(std::unordered_set<net::Address>& addresses) const = 0;

 private:
  friend class Clients;
  std::size_t references_ = 1;
  std::list<Client*>::iterator position_;
};

// Called under the endpoint's lock, except retired(). The endpoint retires with its last client.
class Clients {
 public:
  using Callback = void (*)();
  explicit Clients(Callback on_retirement) : on_retirement_(on_retirement) {}

  void add(Client& client) { client.position_ = all_.insert(all_.end(), &client); }
  static void hold(Client& client) { ++client.references_; }
  void release(Client& client) {
    if (--client.references_ == 0) [[unlikely]]
      destroy(client);
  }
  static bool is_shared(const Client& client) { return client.references_ > 1; }
  static void release_shared(Client& client) { --client.references_; }

  const std::list<Client*>& all() const { return all_; }
  bool retired() const { return retired_.load(); }
  // For an endpoint that is destroyed before its clients.
  void drop_callback() { on_retirement_ = nullptr; }

 private:
  void destroy(Client& client);

  std::list<Client*> all_;
  std::atomic<bool> retired_{false};
  Callback on_retirement_;
};

}  // namespace mpix::core
