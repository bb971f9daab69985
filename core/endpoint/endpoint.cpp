// An endpoint's life, and its polls.
#include "core/endpoint/endpoint.hpp"

#include "core/diagnosis/checking.hpp"
#include "core/diagnosis/leftovers.hpp"
#include "core/process/progress.hpp"
#include "core/process/statistics.hpp"

namespace mpix::core {

std::optional<net::Path> route(const net::Card& one, const net::Card& other) {
  for (const net::Path path : net::all_paths) {
    if (!one.paths.has(path) || !other.paths.has(path)) continue;
    if (path == net::Path::thread && process_of(one.address) != process_of(other.address)) continue;
    if (path == net::Path::shm && one.node != other.node) continue;
    return path;
  }
  return {};
}

Endpoint::Endpoint(Queues queues, int home, bool may_bias)
    : lock_(may_bias), queues_(std::move(queues)), local_(*queues_.local), home_(home) {}

// Anything is left only when the program finalizes without completing or freeing it.
Endpoint::~Endpoint() {
  record_statistics(*this);
  if (checking) note_leftovers(*this);
  tenants_.push_back(nullptr);  // so that it does not retire now
  scheduler_.abandon_all();
  for (Request* request : requests_.in_use()) {
    if (request->extras) request->extras->persistent.reset();
  }
  for (Request* request : requests_.in_use()) {
    request->detached = true;
    complete(*request);
  }
}

void Endpoint::evict(Tenant& tenant) {
  // It is listed until it has gone, since it may take another tenant with it.
  const auto place = tenant.place_;
  delete &tenant;
  tenants_.erase(place);
  if (!tenants_.empty()) return;
  retired_ = true;
  note_retirement();
}

void Endpoint::drop_extras(Request& request) {
  if (request.extras->arrival != nullptr) unexpected_.recycle(*request.extras->arrival);
  request.extras.reset();
}

void Endpoint::set_chore(std::uint32_t chore, bool wanted) {
  const std::uint32_t chores = chores_.load(std::memory_order_relaxed);
  chores_.store(wanted ? chores | chore : chores & ~chore, std::memory_order_relaxed);
}

bool Endpoint::poll_ports(bool sweep) {
  if (sweep) throttles_.store(false, std::memory_order_relaxed);
  bool worked = local_.poll(*this, *this);
  for (RemotePort& remote : queues_.remote) {
    const std::uint32_t chore = chore_of(remote.path);
    if (!sweep && (chores_.load(std::memory_order_relaxed) & chore) == 0) continue;
    try {
      if (!remote.port->poll(*this)) continue;
      worked = true;
    } catch (const std::bad_alloc&) {
      // The port has lost nothing, and the next poll tries again.
    }
    set_chore(chore, true);
  }
  if ((chores_.load(std::memory_order_relaxed) & chore_cancels) != 0) [[unlikely]]
    set_chore(chore_cancels, rendezvous_.settle_cancels());
  worked |= send_more();
  if (worked) doorbell().ring();
  return worked;
}

bool Endpoint::progress_fully(bool sweep) {
  if (sweep || uses_tunnel()) serve_base();
  bool worked = false;
  {
    const Guard guard(lock_);
    worked = poll_ports(sweep);
  }
  return scheduler_.run() || worked;
}

void Endpoint::rest() {
  const Guard guard(lock_);
  local_.rest();
  for (RemotePort& remote : queues_.remote) remote.port->rest();
}

bool Endpoint::has_work() const {
  constexpr std::uint32_t own_chores = chore_sending | chore_cancels;
  if ((chores_.load(std::memory_order_relaxed) & own_chores) != 0 || scheduler_.has_work())
    return true;
  for (const RemotePort& remote : queues_.remote) {
    if (remote.port->needs_poll()) return true;
  }
  return local_.needs_poll();
}

bool Endpoint::visit() {
  std::unique_lock guard(lock_, std::try_to_lock);
  if (!guard) return false;
  bool worked = poll_ports(true);
  if (!worked && !queues_.remote.empty()) {
    for (RemotePort& remote : queues_.remote) remote.port->rest();
    worked = poll_ports(true);
  }
  guard.unlock();
  return scheduler_.run() || worked;
}

bool Endpoint::drain() {
  const std::unique_lock guard(lock_, std::try_to_lock);
  if (!guard) return false;
  poll_ports(true);
  bool drained = sending_.empty();
  for (RemotePort& remote : queues_.remote) drained = drained && remote.port->drain();
  return drained;
}

}  // namespace mpix::core
