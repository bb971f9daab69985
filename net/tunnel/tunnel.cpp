// The tunnel's traffic in the base.
#include "net/tunnel/tunnel.hpp"

#include <cstring>
#include <utility>

#include "net/base.hpp"
#include "net/tunnel/tunnel_port.hpp"

namespace mpix::net::tunnel {
namespace {

constexpr int packet_tag = 0;
// A fetch has a tag of its own, from 1 up to this. MPICH's upper bound is higher.
constexpr std::uint32_t fetch_tags = 1 << 20;
// The base aborts when it runs out of requests, and each poll tests all of ours.
constexpr int max_outstanding = 256;
constexpr int arrivals_per_poll = 64;

int rank_of(Address address) { return static_cast<int>(process_of(address)); }

}  // namespace

Tunnel::Tunnel(MPI_Comm communicator) : communicator_(communicator) {}

Tunnel::~Tunnel() {
  for (Listener& listener : listeners_) {
    if (listener.request == MPI_REQUEST_NULL) continue;
    MPIX_BASE(Cancel)(&listener.request);
    MPIX_BASE(Wait)(&listener.request, MPI_STATUS_IGNORE);
  }
}

std::unique_ptr<Port> Tunnel::open(const PortRequest& request) {
  auto tray = std::make_shared<Tray>();
  tray->doorbell = request.doorbell;
  const std::lock_guard lock(mutex_);
  trays_[request.address] = tray;
  return std::make_unique<TunnelPort>(*this, std::move(tray), request.address);
}

void Tunnel::close(Address address) {
  std::unique_lock lock(mutex_);
  const auto closed = trays_.extract(address);
  lock.unlock();
  for (const Address watcher : closed.mapped()->watchers) notify(address, watcher, Packet::gone);
}

void Tunnel::notify(Address from, Address to, std::uint8_t kind) {
  auto packet = Packet::make(0);
  *packet = {.from = from, .to = to, .kind = kind};
  send(std::move(packet), nullptr);
}

// False if that endpoint has closed already.
bool Tunnel::add_watcher(Address watched, Address watcher) {
  const std::lock_guard lock(mutex_);
  const auto found = trays_.find(watched);
  if (found != trays_.end()) found->second->watchers.push_back(watcher);
  return found != trays_.end();
}

bool Tunnel::has_room() const { return outstanding_.load() < max_outstanding; }

void Tunnel::send(std::unique_ptr<Packet> packet, std::shared_ptr<Tray> tray) {
  MPI_Request request = MPI_REQUEST_NULL;
  const int bytes = static_cast<int>(sizeof(Packet) + packet->bytes);
  const int rank = rank_of(packet->to);
  MPIX_BASE(Isend)(packet.get(), bytes, MPI_BYTE, rank, packet_tag, communicator_, &request);
  ++balance_;
  track(request, {std::move(packet), std::move(tray)});
}

void Tunnel::fetch(Address from, Address to, const Window& window, std::span<std::byte> into,
                   Operation operation) {
  const int tag = static_cast<int>(1 + fetches_++ % fetch_tags);
  const auto bytes = static_cast<MPI_Count>(into.size());
  MPI_Request request = MPI_REQUEST_NULL;
  MPIX_BASE(Irecv_c)(into.data(), bytes, MPI_BYTE, rank_of(to), tag, communicator_, &request);
  track(request, std::move(operation));

  auto packet = Packet::make(sizeof tag);
  *packet = {from, to, window.address, into.size(), sizeof tag, Packet::pull};
  std::memcpy(packet->payload(), &tag, sizeof tag);
  send(std::move(packet), nullptr);
}

void Tunnel::track(MPI_Request request, Operation operation) {
  ++outstanding_;
  if (!operation.packet) ++hauls_;
  if (operation.tray) ++operation.tray->outstanding;
  const std::lock_guard lock(mutex_);
  started_.emplace_back(request, std::move(operation));
}

bool Tunnel::serve() {
  if (polling_.load(std::memory_order_relaxed) ||
      polling_.exchange(true, std::memory_order_acquire)) {
    return false;
  }
  bool worked = !idle() && complete_operations();
  worked |= receive();
  polling_.store(false, std::memory_order_release);
  return worked;
}

void Tunnel::listen(Listener& listener) {
  if (!listener.packet) listener.packet = Packet::make(Packet::max_payload);
  MPIX_BASE(Irecv)
  (listener.packet.get(), sizeof(Packet) + Packet::max_payload, MPI_BYTE, MPI_ANY_SOURCE,
   packet_tag, communicator_, &listener.request);
}

bool Tunnel::receive() {
  int arrived = 0;
  if (!listeners_[0].packet) {
    // Wildcard receives slow the base's matching, so there are none until the tunnel is used.
    MPIX_BASE(Iprobe)(MPI_ANY_SOURCE, packet_tag, communicator_, &arrived, MPI_STATUS_IGNORE);
    if (arrived == 0 && !wanted_.load(std::memory_order_relaxed)) return false;
    for (Listener& listener : listeners_) listen(listener);
  }
  int count = 0;
  for (; count < arrivals_per_poll; ++count) {
    Listener& listener = listeners_[oldest_listener_];
    MPIX_BASE(Test)(&listener.request, &arrived, MPI_STATUS_IGNORE);
    if (arrived == 0) break;
    --balance_;
    file(*listener.packet);
    listen(listener);
    oldest_listener_ = (oldest_listener_ + 1) % listeners_.size();
    // Looking for a second packet costs a system call, which a lone one should not wait for.
    if (count == 0 && !std::exchange(streaming_, true)) return true;
  }
  streaming_ = count > 0;
  return count > 0;
}

void Tunnel::file(const Packet& packet) {
  if (packet.kind == Packet::pull) {
    int tag = 0;
    std::memcpy(&tag, packet.payload(), sizeof tag);
    MPI_Request request = MPI_REQUEST_NULL;
    MPIX_BASE(Isend_c)
    (reinterpret_cast<const void*>(packet.first), static_cast<MPI_Count>(packet.second), MPI_BYTE,
     rank_of(packet.from), tag, communicator_, &request);
    track(request, {});
    return;
  }
  if (packet.kind == Packet::watch) {
    if (!add_watcher(packet.to, packet.from)) notify(packet.to, packet.from, Packet::gone);
    return;
  }
  auto copy = Packet::make(packet.bytes);
  *copy = packet;
  std::memcpy(copy->payload(), packet.payload(), packet.bytes);
  const std::lock_guard lock(mutex_);
  // An endpoint that has been freed takes nothing.
  if (const auto found = trays_.find(packet.to); found != trays_.end()) {
    found->second->add({std::move(copy)});
  }
}

bool Tunnel::complete_operations() {
  {
    const std::lock_guard lock(mutex_);
    for (auto& [request, operation] : started_) {
      requests_.push_back(request);
      operations_.push_back(std::move(operation));
    }
    started_.clear();
  }
  completed_.resize(requests_.size());
  int count = 0;
  MPIX_BASE(Testsome)
  (static_cast<int>(requests_.size()), requests_.data(), &count, completed_.data(),
   MPI_STATUSES_IGNORE);
  if (count <= 0) return false;

  for (std::size_t i = requests_.size(); i-- > 0;) {
    if (requests_[i] != MPI_REQUEST_NULL) continue;
    if (!operations_[i].packet) --hauls_;
    if (const auto& tray = operations_[i].tray) {
      if (operations_[i].fetch_cookie != nullptr) tray->add({nullptr, operations_[i].fetch_cookie});
      --tray->outstanding;
    }
    std::swap(requests_[i], requests_.back());
    std::swap(operations_[i], operations_.back());
    requests_.pop_back();
    operations_.pop_back();
  }
  outstanding_ -= count;
  return true;
}

}  // namespace mpix::net::tunnel
