// Makes each transport, and passes calls on to all of them.
#include "net/transports.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "net/ofi/transport.hpp"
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
       return verbs::Transport::create(options.verbs,
                                       {place.node_processes, place.index_in_node, cores});
     }},
    {TransportId::ofi,
     [](const TransportOptions& options, const JobPlace& place, const std::vector<int>& cores) {
       return ofi::make_transport({options.ofi, options.transports, place, cores});
     }},
};

// Runs a step of opening a port, unless its transport has failed, and notes a failure.
template <class Open>
void attempt(TransportId id, TransportFailures& failures, Open open) {
  try {
    if (!failures.transports.has(id)) open();
  } catch (const Failure& failure) {
    failures.add(id, failure.what());
  }
}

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
  if (!verbs::is_needed(allowed_, place.processes, place.node_processes)) return;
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
  for_each([&](TransportId id, const Transport& transport) {
    // A substitute that is not expected to open is not even asked, which would load its library.
    const auto first_choice = traits_of(id).substitutes;
    if (first_choice && find(*first_choice) != nullptr && find(*first_choice)->is_usable()) return;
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
  if (place_.node_processes > 1 && allowed_.has(TransportId::shm)) {
    attempt(TransportId::shm, failures,
            [&] { ports.local = shared_memory_.open_local(card.address); });
  }
  if (!ports.local) ports.local = own_memory_.open_local(card.address);
  ports.local->describe(card);

  for (const TransportId id : all_transports) {
    if (traits_of(id).locality != Locality::job) continue;
    card.transports.remove(id);
    if (allowed_.has(id) && find(id) != nullptr) ports.unopened.add(id);
  }
  ports.home = home;
  open_remote(ports, failures);
  return ports;
}

// A transport that fails stays in the card until all processes have agreed to drop it.
void Transports::open_remote(Ports& ports, TransportFailures& failures) {
  Card& card = ports.card;
  Transport* const base = find(TransportId::mpi);
  const PortRequest request{card.address, ports.home, &ports.local->doorbell(),
                            base != nullptr ? base->presence() : nullptr};
  for (const TransportId id : all_transports) {
    const auto first_choice = traits_of(id).substitutes;
    if (!ports.unopened.has(id) || (first_choice && card.transports.has(*first_choice))) continue;
    ports.unopened.remove(id);
    card.transports.add(id);
    if (first_choice) card.clear_port_address(*first_choice);
    attempt(id, failures, [&] {
      Transport& transport = *find(id);
      std::unique_ptr<Port> port = transport.open(request);
      if (!port) return card.transports.remove(id);
      port->describe(card);
      ports.remote.push_back({id, std::move(port)});
      if (transport.polling() != Polling::none) ports.polled.add(id);
    });
  }
}

void Transports::check_reach(TransportId id, const Card& own, const Card& peer) {
  if (id == TransportId::shm) shared_memory_.check_reach(own, peer);
  if (Transport* transport = find(id)) transport->check_reach(own, peer);
}

bool Transports::serve(bool all) {
  TransportSet chosen;
  for_each([&](TransportId id, const Transport& transport) {
    if (all || transport.polling() != Polling::none) chosen.add(id);
  });
  return serve(chosen);
}

bool Transports::serve(TransportSet chosen) {
  bool worked = false;
  for_each([&](TransportId id, Transport& transport) {
    try {
      if (chosen.has(id)) worked |= transport.serve();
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
  return {segment, &segment->mailbox(address.index).doorbell_of(card.address)};
}

}  // namespace mpix::net
