// An endpoint: all that its messages touch, behind one lock.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "core/endpoint/flow_control.hpp"
#include "core/endpoint/freed_contexts.hpp"
#include "core/endpoint/queues.hpp"
#include "core/endpoint/rendezvous.hpp"
#include "core/endpoint/scheduler.hpp"
#include "threads/biased_lock.hpp"

namespace mpix::core {

inline net::Envelope envelope_of(Key key, Packet kind) {
  return {static_cast<std::uint64_t>(key.context), key.source_and_tag,
          static_cast<std::uint8_t>(kind)};
}

// The part of a communicator that its endpoint knows. It is deleted, under the endpoint's lock,
// when its handle and its last request have gone; the endpoint retires with the last of them.
class Tenant {
 public:
  virtual ~Tenant() = default;
  // Whether a receive from `source`, which may be the wildcard, could be waiting for that peer.
  virtual bool awaits(int source, net::Address peer) const = 0;
  // Removes those that it may talk to.
  virtual void strike_peers(std::unordered_set<net::Address>& addresses) const = 0;

 private:
  friend class Endpoint;
  std::size_t uses_ = 1;
  std::list<Tenant*>::iterator place_;
};

// What an endpoint has sent over each path.
struct Traffic {
  void add(const Peer& peer) {
    messages[static_cast<int>(peer.path)] += peer.messages;
    bytes[static_cast<int>(peer.path)] += peer.bytes;
  }

  std::array<std::uint64_t, net::all_paths.size()> messages{};
  std::array<std::uint64_t, net::all_paths.size()> bytes{};
};

// It has a page to itself, which can lie on the NUMA node of its home.
class alignas(4096) Endpoint final : public net::Receiver {
 public:
  // The endpoint is safe to use for as long as the caller holds a communicator or request of it.
  using Guard = std::lock_guard<threads::BiasedLock>;

  Endpoint(Queues queues, int home, bool may_bias);
  ~Endpoint();

  const net::Card& card() const { return queues_.card; }
  int home() const { return home_; }
  threads::BiasedLock& lock() { return lock_; }
  threads::Doorbell& doorbell() const { return local_.doorbell(); }

  // ---- Called without the lock ----

  // For a thread that drives the endpoint. Says whether anything happened.
  [[gnu::always_inline]] bool progress() {
    const std::uint32_t polls = polls_.load(std::memory_order_relaxed) + 1;
    polls_.store(polls, std::memory_order_relaxed);
    if ((chores_.load(std::memory_order_relaxed) != 0) | (polls % polls_between_sweeps == 0))
        [[unlikely]] {
      return progress_fully(polls % polls_between_sweeps == 0);
    }
    // A thread that shares the endpoint must not take the lock merely to find nothing.
    if (!lock_.biased_to_caller() && !local_.needs_poll()) return false;
    const Guard guard(lock_);
    if (!local_.poll(*this, *this)) return false;
    after_work();
    return true;
  }
  // With `sweep`, also polls the ports that the endpoint has had no use for so far.
  bool progress_fully(bool sweep);
  Scheduler& scheduler() { return scheduler_; }
  // For a thread that waits and has found nothing: lets in packets that flow control holds back.
  // Says whether any came.
  bool relent(const Need& need);
  bool throttles() const { return throttles_.load(std::memory_order_relaxed); }
  // Readies the ports for a time without polls.
  void rest();
  // Drops what it keeps for closed peers that no tenant names. Only constructors that bring in
  // strangers make those tables grow, so they call it.
  void forget_departed_peers();

  // For a thread that is Helping: none of these waits for the lock.
  bool has_work() const;
  std::uint32_t polls() const { return polls_.load(std::memory_order_relaxed); }
  bool visit();
  bool retired() const { return retired_.load(); }
  // For a retired endpoint. True when nothing is left to deliver.
  bool drain();

  // Whether something that the endpoint waits for will come without a ring of the doorbell.
  bool uses_tunnel() const {
    return (chores_.load(std::memory_order_relaxed) & chore_of(net::Path::mpi)) != 0;
  }
  std::atomic<int> sleepers{0};
  std::atomic<int> waiters{0};  // threads that have been waiting for more than a moment

  // ---- Called under the lock ----

  void admit(Tenant& tenant) { tenant.place_ = tenants_.insert(tenants_.end(), &tenant); }
  static void hold(Tenant& tenant) { ++tenant.uses_; }
  void release(Tenant& tenant) {
    if (--tenant.uses_ == 0) [[unlikely]]
      evict(tenant);
  }

  [[gnu::always_inline]] Request& new_request(Request::Kind kind, Tenant& tenant,
                                              Request::State state) {
    if (requests_.empty()) [[unlikely]]
      requests_.borrow_chunk();
    return spare_request(kind, tenant, state);
  }
  bool has_spare_request() const { return !requests_.empty(); }
  [[gnu::always_inline]] Request& spare_request(Request::Kind kind, Tenant& tenant,
                                                Request::State state) {
    Request& request = requests_.take();
    request.kind = kind;
    request.detached = false;
    request.tenant = &tenant;
    request.outcome = {};
    request.state.store(state, std::memory_order_relaxed);
    hold(tenant);
    return request;
  }
  // A pending request holds its region's datatype.
  static void set_region(Request& request, const Region& region) {
    request.region = region;
    if (region.layout != nullptr) [[unlikely]]
      region.layout->retain();
  }
  // Gives the request the error that make() returns, or MPI_ERR_NO_MEM if that throws.
  template <class Make>
  void set_error(Request& request, Make make) {
    try {
      request.extend().error = make();
    } catch (const std::bad_alloc&) {
      set_error_without_memory(request);
    }
  }
  void complete(Request& request) {
    if (request.wakes_task) [[unlikely]]
      scheduler_.wake(WakeSource::completion(request));
    if (request.region.layout != nullptr) [[unlikely]]
      std::exchange(request.region.layout, nullptr)->release();
    if (request.detached) [[unlikely]]
      return release(request);
    request.state.store(Request::State::complete, std::memory_order_release);
  }
  void release(Request& request) {
    if (request.extras) [[unlikely]]
      drop_extras(request);
    requests_.give_back(request);
    release(*request.tenant);
  }

  // For a request without extras, whose tenant is held elsewhere too.
  static bool is_held_elsewhere(const Tenant& tenant) { return tenant.uses_ > 1; }
  void release_plainly(Request& request) {
    --request.tenant->uses_;
    requests_.give_back(request);
  }

  Peer& peer(const net::Contact& contact);

  // Sends a whole message now, if it is small and nothing stands in its way.
  [[gnu::always_inline]] static bool send_at_once(Peer& peer, Key key, const Region& from) {
    if (from.bytes >= peer.eager_below || !peer.backlog.empty() ||
        !peer.emit(envelope_of(key, Packet::eager), from, 0, from.bytes)) [[unlikely]] {
      return false;
    }
    ++peer.messages;
    peer.bytes += from.bytes;
    return true;
  }
  // These take a pending request with its key and region.
  void send_later(Request& send, Peer& peer, bool synchronous);
  [[gnu::always_inline]] void post(Request& receive) {
    if (!unexpected_.empty() && take_unexpected(receive)) return;
    posted_.add(receive);
    if (!lost_.empty()) [[unlikely]]
      fail_if_lost(receive);
  }
  // A shorter way for a receive without wildcards, in a spare request.
  bool can_post_plainly() const {
    return has_spare_request() && unexpected_.empty() && lost_.empty();
  }
  [[gnu::always_inline]] void post_plainly(Request& receive) { posted_.add(receive); }
  // The oldest unexpected message that a receive with this key would match. Without one, throws
  // if it could be waiting for a peer that is lost, or for a message that there is no memory for.
  Arrival* probe(const Tenant& tenant, Key key);
  // Takes it out of the unexpected queue, for take().
  void claim(Arrival& arrival) {
    unexpected_.remove(arrival);
    flow_.note_taken(arrival, unexpected_.bytes());
  }
  void take(Request& receive, Arrival& arrival);
  void cancel(Request& request);
  UnexpectedMessages& unexpected() { return unexpected_; }
  // Drops the eager messages in a freed communicator's contexts, also those still to come.
  void discard_messages(Context first) noexcept;

  // For reports.
  const Queues& queues() const { return queues_; }
  Traffic traffic() const;
  const std::list<Tenant*>& tenants() const { return tenants_; }
  // Of a pending send.
  const Peer* destination_of(const Request& send) const;
  std::vector<Request*> requests() const { return requests_.in_use(); }

  bool deliver(net::Address from, const net::Envelope& envelope,
               std::span<const std::byte> payload) override;
  // Takes a message of few bytes if a plain receive waits for it, and otherwise changes nothing.
  [[gnu::always_inline]] bool deliver_quickly(const net::Envelope& envelope,
                                              std::span<const std::byte> payload) {
    if (envelope.kind != static_cast<std::uint8_t>(Packet::eager)) return false;
    const Key key(Context{envelope.first}, envelope.second);
    auto* receive = static_cast<Request*>(posted_.take_if(key, [&](const Posted& posted) {
      const auto& request = static_cast<const Request&>(posted);
      return request.region.bytes >= payload.size() && request.region.layout == nullptr &&
             !request.detached && !request.wakes_task;
    }));
    if (receive == nullptr) [[unlikely]]
      return false;
    copy_few_bytes(receive->region.data, payload.data(), payload.size());
    receive->outcome.source = key.source();
    receive->outcome.tag = key.tag();
    receive->outcome.bytes = payload.size();
    receive->state.store(Request::State::complete, std::memory_order_release);
    return true;
  }
  void fetched(void* cookie, bool succeeded) override { rendezvous_.fetched(cookie, succeeded); }
  void lost(net::Address peer, const std::string& reason) override;

 private:
  friend class Rendezvous;
  friend class Scheduler;

  // Reasons why a poll must do more than read the local rings: these, and each remote path in use.
  static constexpr std::uint32_t chore_sending = 1;
  static constexpr std::uint32_t chore_tasks = 2;
  static constexpr std::uint32_t chore_cancels = 4;
  static constexpr std::uint32_t chore_of(net::Path path) { return 8U << static_cast<int>(path); }
  static constexpr std::uint32_t polls_between_sweeps = 2048;

  // Notes the sender and size in the status, and returns how many bytes fit.
  [[gnu::always_inline]] std::size_t note_match(Request& receive, Key key, std::size_t bytes) {
    receive.outcome.source = key.source();
    receive.outcome.tag = key.tag();
    if (bytes > receive.region.bytes) [[unlikely]]
      bytes = truncate(receive, bytes);
    return receive.outcome.bytes = bytes;
  }
  [[gnu::always_inline]] void fill(Request& receive, Key key, std::span<const std::byte> payload) {
    receive.region.write(0, payload.first(note_match(receive, key, payload.size())));
    complete(receive);
  }
  // Another thread may be asleep on what has just happened.
  void after_work() {
    if (rendezvous_.has_new() || !sending_.empty()) [[unlikely]]
      send_more();
    doorbell().ring();
  }

  std::size_t truncate(Request& receive, std::size_t sent);
  void accept(Request& receive, Key key, net::Address from, Packet kind,
              std::span<const std::byte> payload);
  bool take_unexpected(Request& receive);
  bool keep_unexpected(Key key, net::Address from, Packet kind, std::span<const std::byte> payload);
  void set_error_without_memory(Request& request);
  Request* receive_awaiting(net::Address sender, const Need& need);
  bool awaits(net::Address sender, const Need& need);
  void fail_for_lack_of_memory(net::Address sender);
  bool dispatch(net::Address from, const net::Envelope& envelope,
                std::span<const std::byte> payload);
  void withdraw_announcement(net::Address from, Key key, std::span<const std::byte> payload);
  // A request's communicator, or a transfer, must hold its card.
  Peer& known_peer(net::Address address);
  void forget_departed_peers(net::Port& port);
  void list(Peer& peer);
  bool send_more();
  bool send_backlog(Peer& peer);
  void give_up(Peer& peer);
  void fail_for(const Peer& peer, Request& request);
  void fail_if_lost(Request& receive);
  void drop_extras(Request& request);
  void evict(Tenant& tenant);
  void set_chore(std::uint32_t chore, bool wanted);
  bool poll_ports(bool sweep);

  threads::BiasedLock lock_;
  std::atomic<std::uint32_t> polls_{0};   // lets others see that nobody drives the endpoint
  std::atomic<std::uint32_t> chores_{0};  // written under the lock
  Queues queues_;
  net::local::LocalPort& local_;
  RequestPool requests_{*this};
  PostedReceives posted_;
  std::vector<Peer*> sending_;  // those with a backlog, or with transfers to step
  std::vector<Peer*> lost_;
  Rendezvous rendezvous_{*this};
  UnexpectedMessages unexpected_;
  std::unordered_map<net::Address, Peer> peers_;
  Scheduler scheduler_{*this};
  FlowControl flow_;
  std::atomic<bool> throttles_{false};  // the last poll declined a packet; written under the lock
  bool probed_in_vain_ = false;         // since the last relent()
  std::optional<net::Address> exhausted_by_;
  FreedContexts freed_contexts_;
  // Stands in when there is no memory for a request's own error.
  std::unique_ptr<RequestExtras> spare_extras_;
  std::list<Tenant*> tenants_;
  std::atomic<bool> retired_{false};
  int home_;
  Traffic past_traffic_;  // to forgotten peers
};

}  // namespace mpix::core
