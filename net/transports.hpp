// The process's transports, as a list: no caller needs to name one.
#pragma once

#include <mpi.h>

#include <atomic>
#include <string>

#include "net/local/local_port.hpp"
#include "net/transport_options.hpp"

namespace mpix::net {

struct RemotePort {
  TransportId transport{};
  std::unique_ptr<Port> port;
};

// An endpoint's ports, one for each transport that it may use.
struct Ports {
  void close(TransportId id) {
    card.transports.remove(id);
    unopened.remove(id);
    std::erase_if(remote, [&](const RemotePort& open) { return open.transport == id; });
  }

  Card card;
  // Open even if no local transport is allowed, since it holds the doorbell that the others ring.
  std::unique_ptr<local::LocalPort> local;
  std::vector<RemotePort> remote;
  TransportSet polled;    // those whose traffic arrives only while a thread serves them
  TransportSet unopened;  // substitutes, which wait for another transport to fail
  int home = 0;
};

// The transports that failed while endpoints were being made, and why the first one did.
struct TransportFailures {
  void add(TransportId id, const std::string& why);

  TransportSet transports;
  std::string reason;
};

// Any thread may call it, but for starting and stopping.
class Transports {
 public:
  // At MPI_Init: the transport that goes through the base, on a private communicator.
  void start_base(MPI_Comm world);
  // Before the first endpoint: the others. `cores` are the process's hardware threads.
  void start_devices(const TransportOptions& options, const JobPlace& place,
                     const std::vector<int>& cores);
  void stop();

  // The least that any transport gives the process.
  EndpointCap endpoint_cap() const;

  // For a new endpoint. A transport that fails is left out and noted.
  Ports open(int home, TransportFailures& failures);
  // After a transport has been closed: opens its substitute, and changes the card.
  void open_remote(Ports& ports, TransportFailures& failures);
  // Throws Failure if that transport could not carry traffic between the two.
  void check_reach(TransportId id, const Card& own, const Card& peer);

  // For waiting threads: serves the transports that must be polled, and with `all` the others too.
  bool serve(bool all = false);
  // Serves just those, so that an endpoint which does not use the base stays off its lock.
  bool serve(TransportSet chosen);
  Polling polling(TransportSet used) const;

  // For the progress thread.
  Tick tick();
  std::vector<int> descriptors() const;

  // See Transport.
  std::int64_t balance() const;
  bool idle() const;

 private:
  void add(TransportId id, std::unique_ptr<Transport> transport);
  Transport* find(TransportId id) const { return remote_[index_of(id)].load(); }
  template <class Visit>
  void for_each(Visit visit) const {
    for (const TransportId id : all_transports) {
      if (Transport* transport = find(id)) visit(id, *transport);
    }
  }

  TransportSet allowed_;
  JobPlace place_;
  std::atomic<std::uint32_t> serial_{0};
  local::LocalTransport own_memory_{threads::Reach::process};
  local::LocalTransport shared_memory_{threads::Reach::node};
  // Owned. They are atomic since threads may be waiting while the devices start.
  std::array<std::atomic<Transport*>, all_transports.size()> remote_{};
};

// The doorbell of an endpoint of this process. It stays valid after the endpoint has been freed.
std::shared_ptr<threads::Doorbell> hold_doorbell(const Card& card);

}  // namespace mpix::net
