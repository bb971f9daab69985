// Opens an endpoint's ports, and keeps count of endpoints.
#include "core/process/transports.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/process/allowance.hpp"
#include "threads/backoff.hpp"
#include "threads/placement.hpp"

namespace mpix::core {

Transports::Transports(const Settings& settings, const Place& place, net::Transport& tunnel)
    : settings_(settings), place_(place), tunnel_(tunnel), neighbours_(place.node_processes - 1) {
  threads::use_membarrier();
  if (!place.cores.empty()) topology_ = topology_.confined_to(place.cores);
  VerbsSetup verbs;
  if (settings.transports.has(net::Path::verbs)) verbs = set_up_verbs(settings, place, topology_);
  verbs_ = std::move(verbs.transport);
  const auto limit =
      endpoint_limit(settings, topology_.hardware_threads(), place.node_processes, verbs.cap);
  most_endpoints_ = limit.endpoints;
  reason_for_most_ = limit.reason;
  advised_endpoints_ = advise_endpoints(topology_, place.node_processes, most_endpoints_);
}

void Transports::take_share(int count) {
  int alive = alive_.load();
  do {
    if (count > most_endpoints_ - alive) {
      fail(error_class_endpoints,
           "{} endpoints were asked for and {} are alive, but MPIX_ENDPOINTS is {}: set "
           "MPIX_MAX_ENDPOINTS to raise it (now: {})",
           count, alive, most_endpoints_, reason_for_most_);
    }
  } while (!alive_.compare_exchange_weak(alive, alive + count));
  judge_crowding();
}

void Transports::return_share(int count) {
  alive_ -= count;
  judge_crowding();
}

void Transports::set_neighbours(int ranks) {
  neighbours_ = ranks;
  judge_crowding();
}

void Transports::judge_crowding() {
  const int own = std::max(1, alive_.load());
  threads::set_crowded(own > static_cast<int>(topology_.allowed().size()) ||
                       own + neighbours_ > topology_.hardware_threads());
}

Queues Transports::open(int home, Refusals& refusals) {
  const threads::MemoryAtHome memory(topology_, home);
  Queues queues;
  net::Card& card = queues.card;
  card.address = make_address(place_.process, ++serial_);
  card.node = place_.node;
  card.paths = settings_.transports;
  if (!verbs_) card.paths.remove(net::Path::verbs);

  const auto attempt = [&](net::Path path, const auto& open_port) {
    try {
      if (card.paths.has(path) && !refusals.paths.has(path)) open_port();
    } catch (const net::Failure& failure) {
      refusals.add(path, failure.what());
    }
  };
  if (place_.node_processes > 1) {
    attempt(net::Path::shm, [&] { queues.local = shared_memory_.open_local(card.address); });
  }
  if (!queues.local) queues.local = own_memory_.open_local(card.address);
  memory.keep(queues.local->memory());
  queues.local->describe(card);

  for (const net::Path path : {net::Path::verbs, net::Path::mpi}) {
    attempt(path, [&] {
      net::Transport& transport = path == net::Path::verbs ? *verbs_ : tunnel_;
      auto port =
          transport.open({card.address, home, &queues.local->doorbell(), tunnel_.presence()});
      port->describe(card);
      queues.remote.push_back({path, std::move(port)});
    });
  }
  return queues;
}

void Transports::check_reach(net::Path path, const net::Card& own, const net::Card& peer) {
  if (path == net::Path::shm) shared_memory_.check_reach(own, peer);
  if (path == net::Path::verbs) verbs_->check_reach(own, peer);
}

bool Transports::serve_devices() { return verbs_ && verbs_->serve(); }

}  // namespace mpix::core
