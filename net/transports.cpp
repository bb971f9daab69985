// Makes each transport, and passes calls on to all of them.
#include "net/transports.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "net/tunnel/tunnel.hpp"
#include "net/verbs/transport.hpp"

namespace mpix::net {
namespace {

// A transport that is made with the first endpoint. `make` returns null if the node lacks it.
struct Factory {
  TransportId id;
  std::unique_ptr<Transport> (*make)(const TransportOptions&, const JobPlace&,
                                     const std::vector<int>& cores);
};

constexpr Factory factories[] = {
    {TransportId::verbs,
     [](const TransportOptions& options, const JobPlace& place,
        const std::vector<int>& cores) -> std::unique_ptr<Transport> {
       if (!verbs::is_needed(options.transports, place.processes, place.node_processes))
         return nullptr;
       return verbs::Transport::create(options.verbs,
                                       {place.node_processes, place.index_in_node, cores});
     }},
};

}  // namespace

void TransportFailures::add(TransportId id, const std::string& why) {
  if (transports.empty()) reason = fmt::format("the {} transport failed: {}", name_of(id), why);
  transports.add(id);
}

void Transports::add(TransportId id, std::unique_ptr<Transport> transport) {
  remote_[index_of(id)] = transport.release();
}

void Transports::start_base(MPI_Comm world) {
  add(TransportId::mpi, std::make_unique<tunnel::Tunnel>(world));
}

void Transports::start_devices(const TransportOptions& options, const JobPlace& place,
                               const std::vector<int>& cores) {
  allowed_ = options.transports;
  place_ = place;
  for (const Factory& factory : factories) {
    if (allowed_.has(factory.id) && find(factory.id) == nullptr)
      add(factory.id, factory.make(options, place, cores));
  }
}

void Transports::stop() {
  for (auto& transport : remote_) delete transport.exchange(nullptr);
}

EndpointCap Transports::endpoint_cap() const {
  EndpointCap least;
  for_each([&](TransportId, const Transport& transport) {
    if (EndpointCap cap = transport.endpoint_cap(); cap.endpoints < least.endpoints)
      least = std::move(cap);
  });
  return least;
}

Ports Transports::open(int home, TransportFailures& failures) {
  Ports ports;
  Card& card = ports.card;
  card.address = make_address(place_.process, ++serial_);
  card.node = place_.node;
  card.transports = allowed_;
  const auto attempt = [&](TransportId id, const auto& open_port) {
    try {
      if (allowed_.has(id) && !failures.transports.has(id)) open_port();
    } catch (const Failure& failure) {
      failures.add(id, failure.what());
    }
  };

  if (place_.node_processes > 1)
    attempt(TransportId::shm, [&] { ports.local = shared_memory_.open_local(card.address); });
  if (!ports.local) ports.local = own_memory_.open_local(card.address);
  ports.local->describe(card);

  Transport* const base = find(TransportId::mpi);
  const PortRequest request{card.address, home, &ports.local->doorbell(),
                            base != nullptr ? base->presence() : nullptr};
  for (const TransportId id : all_transports) {
    if (traits_of(id).locality != Locality::job) continue;
    Transport* const transport = find(id);
    if (transport == nullptr) {
      card.transports.remove(id);
      continue;
    }
    attempt(id, [&] {
      ports.remote.push_back({id, transport->open(request)});
      ports.remote.back().port->describe(card);
      if (transport->polling() != Polling::none) ports.polled.add(id);
    });
  }
  return ports;
}

void Transports::check_reach(TransportId id, const Card& own, const Card& peer) {
  if (id == TransportId::shm) shared_memory_.check_reach(own, peer);
  if (Transport* transport = find(id)) transport->check_reach(own, peer);
}

bool Transports::serve(bool all) {
  bool worked = false;
  for_each([&](TransportId, Transport& transport) {
    try {
      if (all || transport.polling() != Polling::none) worked |= transport.serve();
    } catch (const std::bad_alloc&) {
      // The transport has lost nothing, and the next call tries again.
    }
  });
  return worked;
}

Polling Transports::polling(TransportSet used) const {
  Polling most = Polling::none;
  for_each([&](TransportId id, const Transport& transport) {
    if (used.has(id)) most = std::max(most, transport.polling());
  });
  return most;
}

Tick Transports::tick() {
  Tick all;
  for_each([&](TransportId, Transport& transport) {
    const Tick one = transport.tick();
    all = {all.worked || one.worked, all.urgent || one.urgent};
  });
  return all;
}

std::vector<int> Transports::descriptors() const {
  std::vector<int> all;
  for_each([&](TransportId, const Transport& transport) {
    if (transport.descriptor() >= 0) all.push_back(transport.descriptor());
  });
  return all;
}

std::int64_t Transports::balance() const {
  std::int64_t sum = 0;
  for_each([&](TransportId, const Transport& transport) { sum += transport.balance(); });
  return sum;
}

bool Transports::idle() const {
  bool idle = true;
  for_each([&](TransportId, const Transport& transport) { idle = idle && transport.idle(); });
  return idle;
}

// A mailbox is never reused, so holding its segment is enough to make a late ring harmless.
std::shared_ptr<threads::Doorbell> hold_doorbell(const Card& card) {
  const local::MailboxAddress address = local::mailbox_of(card);
  const auto segment = local::Segment::find(address);
  if (segment == nullptr) return std::make_shared<threads::Doorbell>();
  return {segment, &segment->mailbox(address.index).doorbell};
}

}  // namespace mpix::net
