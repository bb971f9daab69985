// An endpoint: its ports, the parts that work on them, and the one lock that guards them all.
#pragma once

#include <atomic>
#include <mutex>

#include "core/endpoint/listeners.hpp"
#include "core/endpoint/matcher.hpp"
#include "core/endpoint/peer_table.hpp"
#include "core/endpoint/pending_work.hpp"
#include "core/endpoint/rendezvous.hpp"
#include "core/endpoint/scheduler.hpp"
#include "core/endpoint/sender.hpp"
#include "net/transports.hpp"
#include "threads/biased_lock.hpp"

namespace mpix::core {

// It has a page to itself, which can lie on the NUMA node of its home. It is safe to use for as
// long as the caller holds a communicator or request of it.
class alignas(4096) Endpoint final : private net::Receiver {
 public:
  using Guard = std::lock_guard<threads::BiasedLock>;

  Endpoint(net::Transports& transports, net::Ports ports, int home, bool may_bias,
           Clients::Callback on_retirement);
  ~Endpoint();

  const net::Card& card() const { return ports_.card; }
  int home() const { return home_; }
  threads::BiasedLock& lock() { return lock_; }
  threads::Doorbell& doorbell() const { return local_.doorbell(); }

  // ---- The parts. Each says which of its calls need the lock. ----

  const net::Ports& ports() const { return ports_; }
  Clients& clients() { return clients_; }
  const Clients& clients() const { return clients_; }
  RequestPool& requests() { return requests_; }
  PeerTable& peers() { return peers_; }
  Matcher& matcher() { return matcher_; }
  Sender& sender() { return sender_; }
  Rendezvous& rendezvous() { return rendezvous_; }
  Scheduler& scheduler() { return scheduler_; }
  Listeners& listeners() { return listeners_; }
  PendingWork& pending() { return pending_; }

  // ---- Polls, called without the lock. Each says whether anything happened. ----

  // For a thread that uses the endpoint.
  [[gnu::always_inline]] bool progress() {
    const std::uint32_t polls = polls_.load(std::memory_order_relaxed) + 1;
    polls_.store(polls, std::memory_order_relaxed);
    const bool sweep = polls % polls_between_sweeps == 0;
    if (pending_.any() | sweep) [[unlikely]]
      return progress_fully(sweep);
    // A thread that shares the endpoint must not take the lock merely to find nothing.
    if (!lock_.biased_to_caller() && !local_.needs_poll()) return false;
    const Guard guard(lock_);
    if (!local_.poll(*this, matcher_)) return false;
    after_work();
    return true;
  }
  // With `sweep`, also polls the ports that the endpoint has had no use for so far.
  bool progress_fully(bool sweep);
  // For a thread that waits and has found nothing: lets in packets that flow control holds back.
  bool grant_credit(const Need& need);
  // For any other thread, which must be Helping. It gives up if the lock is taken.
  bool visit();

  // ---- Also without the lock ----

  // Readies the ports for a time without polls.
  void rest();
  // For a retired endpoint, like visit(). True when nothing is left to deliver.
  bool drain();
  bool has_work() const;
  // The same, apart from sends and cancels that wait for a peer.
  bool has_ready_work() const;
  // If this stays the same, no thread is polling the endpoint.
  std::uint32_t polls() const { return polls_.load(std::memory_order_relaxed); }
  // The transports in use whose traffic comes without a ring of the doorbell.
  net::TransportSet polled_transports() const { return pending_.transports() & ports_.polled; }
  // Only constructors that bring in unknown endpoints make the peer table grow, so they call this.
  void forget_departed_peers();

  // ---- Under the lock, for what involves several parts ----

  void cancel(Request& request);
  // Completes a request with the error of a lost peer.
  void fail_for(const Peer& peer, Request& request);
  // Sends what packet handlers have queued, and wakes threads that sleep on the endpoint.
  void after_work() {
    if (rendezvous_.has_new() || !sender_.idle()) [[unlikely]]
      sender_.advance();
    doorbell().ring();
  }

  std::atomic<int> sleepers{0};
  std::atomic<int> waiters{0};  // threads that have been waiting for more than a moment

 private:
  static constexpr std::uint32_t polls_between_sweeps = 2048;

  bool deliver(net::Address from, const net::Envelope& envelope,
               std::span<const std::byte> payload) override;
  bool may_be_early(const net::Envelope& envelope, std::size_t bytes) const override {
    return matcher_.may_be_early(static_cast<PacketKind>(envelope.kind), bytes);
  }
  void fetched(void* cookie, bool succeeded) override { rendezvous_.fetched(cookie, succeeded); }
  void lost(net::Address address, const std::string& reason) override;
  bool poll_ports(bool sweep);

  net::Ports ports_;  // outlives the other parts
  // What a small message touches comes next, on few cache lines.
  alignas(64) threads::BiasedLock lock_;
  std::atomic<std::uint32_t> polls_{0};
  PendingWork pending_;
  net::local::LocalPort& local_;
  RequestPool requests_{*this};
  Matcher matcher_{*this};
  Sender sender_{*this};
  Rendezvous rendezvous_{*this};
  PeerTable peers_{*this};
  Scheduler scheduler_{*this};
  Clients clients_;
  Listeners listeners_;
  net::Transports& transports_;
  int home_;
};

}  // namespace mpix::core
