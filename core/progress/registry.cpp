// The list of endpoints, and the choice of those that need a visit.
#include "core/progress/registry.hpp"

#include <algorithm>

#include "core/endpoint/endpoint.hpp"
#include "core/progress/hooks.hpp"
#include "core/progress/resources.hpp"
#include "core/runtime.hpp"
#include "threads/backoff.hpp"
#include "threads/placement.hpp"
#include "threads/this_thread.hpp"

namespace mpix::core {
namespace {

using threads::Clock;

constexpr std::size_t endpoints_per_help = 16;
constexpr int polls_per_visit = 64;
// A thread that waits on its endpoint and does not poll most likely lacks a core, and is soon back.
constexpr std::chrono::milliseconds neglect_by_waiter{20};

struct RegisteredEndpoint {
  std::shared_ptr<Endpoint> endpoint;
  std::uint32_t polls = 0;
  Clock::time_point since{};
};

struct Registry {
  auto position_of(net::Address address) {
    return std::partition_point(all.begin(), all.end(), [&](const RegisteredEndpoint& entry) {
      return entry.endpoint->card().address < address;
    });
  }

  std::mutex mutex;  // never held while an endpoint is entered or closed
  std::vector<RegisteredEndpoint> all;
  std::size_t next_to_help = 0;
  std::atomic<std::size_t> count{0};
  std::atomic<std::size_t> retired{0};
};

Registry& the_registry() {
  static auto* const instance = new Registry;
  return *instance;
}

// The process's other threads are then the base's and the progress thread.
bool has_one_user_thread() { return threads::count_threads() == runtime().base_threads() + 2; }

// Collects the endpoints to visit under the registry's lock, and visits them without it.
struct Survey {
  std::vector<std::shared_ptr<Endpoint>> to_visit;
  bool undecided = false;  // one has work, and it is too early to call it neglected

  // An endpoint is left alone while its own thread is likely to come, since a visit takes the
  // lock's bias away from that thread.
  void consider(RegisteredEndpoint& entry, Clock::time_point now) {
    Endpoint& endpoint = *entry.endpoint;
    if (!endpoint.has_work()) return;
    // After a ring the sleeper arms its doorbell again, which interrupts the node's cores. That is
    // too dear for each tick that a send is blocked.
    if (endpoint.sleepers.load() > 0)
      return endpoint.has_ready_work() ? endpoint.doorbell().ring() : endpoint.doorbell().nudge();
    if (const auto polls = endpoint.polls(); polls != entry.polls) {
      entry.polls = polls;
      entry.since = now;
    }
    const bool waits = endpoint.waiters.load() > 0;
    if (now - entry.since >= (waits ? neglect_by_waiter : neglect) ||
        endpoint.lock().last_used_by_caller()) {
      to_visit.push_back(entry.endpoint);
    } else {
      undecided = true;
    }
  }

  // If the visitor is the program's only thread, nobody else will ever receive on these endpoints.
  // Holding their senders back could then deadlock, so it grants them credit.
  bool visit(bool is_user_thread) const {
    const threads::Helping helping;
    bool worked = false;
    for (const auto& endpoint : to_visit) {
      // The visit ends when the endpoint's own thread comes back, and waits for the lock.
      const std::uint32_t polls = endpoint->polls();
      for (int i = 0; i < polls_per_visit && endpoint->polls() == polls && endpoint->visit(); ++i)
        worked = true;
      if (is_user_thread && endpoint->matcher().throttles() && has_one_user_thread())
        worked |= endpoint->grant_credit({Need::every_sender});
    }
    return worked;
  }
};

// Called under the endpoint's lock.
void note_retirement() {
  ++the_registry().retired;
  resources().quota.give_back(1);
}

void close(Endpoint* endpoint) {
  progress_hooks.before_close(*endpoint);
  delete endpoint;
}

}  // namespace

Endpoint& add_endpoint(net::Ports ports, int home) {
  const net::Address address = ports.card.address;
  const std::shared_ptr<Endpoint> endpoint(
      new Endpoint(transports(), std::move(ports), home, !runtime().settings().ordinary_lock,
                   note_retirement),
      close);
  threads::MemoryAtHome(resources().topology, home)
      .keep(std::as_bytes(std::span(endpoint.get(), 1)));
  Registry& registry = the_registry();
  const std::lock_guard lock(registry.mutex);
  registry.all.insert(registry.position_of(address), {endpoint});
  ++registry.count;
  return *endpoint;
}

std::size_t count_endpoints() { return the_registry().count; }

std::vector<std::shared_ptr<Endpoint>> all_endpoints() {
  std::vector<std::shared_ptr<Endpoint>> endpoints;
  const std::lock_guard lock(the_registry().mutex);
  for (const RegisteredEndpoint& entry : the_registry().all) endpoints.push_back(entry.endpoint);
  return endpoints;
}

std::shared_ptr<Endpoint> find_endpoint(net::Address address) {
  const std::lock_guard lock(the_registry().mutex);
  const auto& all = the_registry().all;
  const auto found = the_registry().position_of(address);
  return found != all.end() && found->endpoint->card().address == address ? found->endpoint
                                                                          : nullptr;
}

std::size_t close_retired() {
  Registry& registry = the_registry();
  if (registry.retired == 0) return 0;
  std::vector<std::shared_ptr<Endpoint>> drained = all_endpoints();
  const threads::Helping helping;
  std::erase_if(drained, [](const auto& endpoint) {
    return !endpoint->clients().retired() || !endpoint->drain();
  });
  std::sort(drained.begin(), drained.end());

  const std::lock_guard lock(registry.mutex);
  const std::size_t closed = std::erase_if(registry.all, [&](const RegisteredEndpoint& entry) {
    return std::binary_search(drained.begin(), drained.end(), entry.endpoint);
  });
  registry.count -= closed;
  return registry.retired -= closed;
}

bool help_others(const Endpoint* own) {
  Registry& registry = the_registry();
  if (registry.count.load(std::memory_order_relaxed) <= (own != nullptr ? 1U : 0U)) return false;
  Survey survey;
  {
    const std::unique_lock lock(registry.mutex, std::try_to_lock);
    if (!lock) return false;
    const auto now = Clock::now();
    for (std::size_t i = 0; i < std::min(endpoints_per_help, registry.all.size()); ++i) {
      RegisteredEndpoint& entry = registry.all[registry.next_to_help++ % registry.all.size()];
      // Sleepers are left to the progress thread: two with unfinished work would never stop waking
      // each other.
      if (entry.endpoint.get() != own && entry.endpoint->sleepers.load() == 0)
        survey.consider(entry, now);
    }
  }
  return survey.visit(true);
}

void count_as_neglected(net::Address address) {
  const std::lock_guard lock(the_registry().mutex);
  const auto found = the_registry().position_of(address);
  if (found == the_registry().all.end() || found->endpoint->card().address != address ||
      found->endpoint->waiters.load() > 0)
    return;
  found->polls = found->endpoint->polls();
  found->since = {};
}

Visits visit_neglected() {
  Survey survey;
  {
    const std::lock_guard lock(the_registry().mutex);
    const auto now = Clock::now();
    for (RegisteredEndpoint& entry : the_registry().all) survey.consider(entry, now);
  }
  return {survey.visit(false), survey.undecided};
}

void check_nobody_waits() {
  for (const auto& endpoint : all_endpoints()) {
    if (endpoint->waiters.load() == 0) continue;
    fail(MPI_ERR_OTHER, "another thread is still in a blocking call on endpoint {}: join it first",
         static_cast<std::uint32_t>(endpoint->card().address) - 1);
  }
}

void close_all_endpoints() {
  std::vector<RegisteredEndpoint> closed_last;
  const std::lock_guard lock(the_registry().mutex);
  closed_last.swap(the_registry().all);
  the_registry().count = 0;
}

}  // namespace mpix::core
